#include <ferry/image/jpeg/packer.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include <ferry/image/jpeg/block_finder.h>

namespace ferry::jpeg {
namespace {

// Offsets of bits must fit in 32 bits.
constexpr size_t kMaxDataBytes = 128 << 20;
constexpr size_t kOverrunBytes = 64;
constexpr uint8_t kFirstRestart = 0xD0;
constexpr uint8_t kEndOfImage = 0xD9;
// Each block's DC value is the difference from the last one of its component.
void write_runs(const PlainScan& scan, std::span<const uint32_t> block_ends, Run* runs) {
  const Frame& frame = scan.frame;
  const uint32_t* end = block_ends.data();
  const uint32_t* stretch_end = scan.stretch_ends.data();
  const int columns = frame.mcu_columns();
  const int mcus_per_run = frame.mcus_per_run();
  uint32_t bit = 0;
  const auto add_block = [&](const CodeTable& table, int16_t& dc) {
    const uint64_t bits = bits_at(scan.data, std::exchange(bit, *end++));
    const Symbol symbol = table.find(bits);
    dc = static_cast<int16_t>(dc +
                              signed_value(bits << symbol.code_bits() >> 32, symbol.value_bits()));
  };
  Run state{};
  uint32_t until_restart = scan.mcus_per_stretch();
  for (int row = 0; row < frame.mcu_rows(); ++row) {
    for (int column = 0; column < columns; ++column, --until_restart) {
      if (until_restart == 0) {
        bit = *stretch_end++;
        state = {};
        until_restart = scan.mcus_per_stretch();
      }
      if ((column & (mcus_per_run - 1)) == 0)
        *runs++ = {bit, {state.dc[0], state.dc[1], state.dc[2]}};
      for (int block = 0; block < frame.luma_blocks(); ++block)
        add_block(scan.tables[0].dc, state.dc[0]);
      if (frame.components == 1) continue;
      add_block(scan.tables[1].dc, state.dc[1]);
      add_block(scan.tables[1].dc, state.dc[2]);
    }
  }
}

}  // namespace

// Returns how many bytes it wrote, or nothing if the markers are not as expected.
std::optional<size_t> Packer::unstuff(std::span<const uint8_t> data, uint8_t* target) {
  stretch_ends_.clear();
  size_t written = 0;
  for (;;) {
    const auto* mark = static_cast<const uint8_t*>(std::memchr(data.data(), 0xFF, data.size()));
    if (mark == nullptr || mark == &data.back()) return std::nullopt;
    const size_t before = mark - data.data();
    std::memcpy(target + written, data.data(), before + 1);
    data = data.subspan(before + 2);
    written += before + (mark[1] == 0 ? 1 : 0);
    if (mark[1] == 0) continue;
    if (mark[1] != kEndOfImage && mark[1] != kFirstRestart + stretch_ends_.size() % 8)
      return std::nullopt;
    stretch_ends_.push_back(8 * written);
    if (mark[1] == kEndOfImage) return written;
  }
}

const Packed* Packer::pack(const Scan& scan) {
  const Frame& frame = scan.frame;
  const uint32_t run_count = frame.runs_per_row() * frame.mcu_rows();
  // A header can claim a size that its data could never fill.
  if (scan.data.size() > kMaxDataBytes || run_count > scan.data.size()) return nullptr;
  const size_t needed = scan.packed_bytes() + kOverrunBytes;
  if (buffer_.size() < needed) buffer_.resize(needed);
  auto* packed = new (buffer_.data()) Packed{.frame = frame, .run_count = run_count};
  std::memcpy(packed->quantisers, scan.quantisers, sizeof(scan.quantisers));
  tables_.resize(2);
  for (size_t i = 0; i < (frame.components == 1 ? 1 : 2); ++i) {
    if (!tables_[i].set(scan.tables[2 * i], scan.tables[2 * i + 1])) return nullptr;
    packed->codes[2 * i] = tables_[i].dc.code;
    packed->codes[2 * i + 1] = tables_[i].ac.code;
  }

  auto* runs = reinterpret_cast<Run*>(packed + 1);
  auto* data = reinterpret_cast<uint8_t*>(runs + run_count);
  const std::optional<size_t> bytes = unstuff(scan.data, data);
  if (!bytes) return nullptr;
  const PlainScan plain{frame, data, stretch_ends_, tables_.data()};
  const std::span<const uint32_t> block_ends = find_blocks(plain, block_ends_);
  if (block_ends.empty()) return nullptr;
  write_runs(plain, block_ends, runs);
  packed->word_count = *bytes / sizeof(uint32_t) + kSpareWords;
  return packed;
}

}  // namespace ferry::jpeg
