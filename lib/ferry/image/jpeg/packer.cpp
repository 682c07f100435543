#include <ferry/image/jpeg/packer.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace ferry::jpeg {
namespace {

// Offsets of bits must fit in 32 bits.
constexpr size_t kMaxDataBytes = 128 << 20;
// The end of the data is checked after each MCU. Six blocks of the longest symbols take less.
constexpr size_t kOverrunBytes = 2048;
constexpr uint8_t kFirstRestart = 0xD0;
constexpr uint8_t kEndOfImage = 0xD9;
constexpr int kEndsBlock = 128;
constexpr int kNoLeap = 255;

bool ends_block(uint32_t found) { return (found & 15) == 0 && (found & 0xF0) != 0xF0; }
int bits_of(uint32_t found) { return static_cast<int>((found >> 8) + (found & 15)); }
int coefficients_of(uint32_t found) { return static_cast<int>(found >> 4 & 15) + 1; }

}  // namespace

// Holds the next bits at the top of a word. After a refill there are at least 56.
class Packer::Cursor {
 public:
  Cursor(const uint8_t* data, size_t byte) : data_(data), next_(data + byte) { refill(); }

  uint64_t bits() const { return bits_; }
  size_t position() const { return 8 * (next_ - data_) - count_; }

  void skip(int count) {
    bits_ <<= count;
    count_ -= count;
  }

  void refill() {
    uint64_t word;
    std::memcpy(&word, next_, sizeof(word));
    bits_ |= __builtin_bswap64(word) >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= 56;
  }

 private:
  const uint8_t* data_;
  const uint8_t* next_;
  uint64_t bits_ = 0;
  size_t count_ = 0;
};

// Returns false for a table that libjpeg refuses.
bool Packer::Code::set(const HuffmanTable& wanted, bool is_dc) {
  // A camera writes the same tables into every file.
  if (table == wanted) return true;
  table.reset();
  std::ranges::copy(wanted.symbols, code.symbols);
  std::ranges::fill(first, 0);
  uint32_t next = 0;
  size_t symbol = 0;
  for (int length = 1; length <= kLongestCode; ++length, next *= 2) {
    const int count = wanted.counts[length - 1];
    if (next + count >= 1U << length || symbol + count > std::size(wanted.symbols)) return false;
    code.offsets[length - 1] = symbol - next;
    for (int i = 0; i < count; ++i, ++next, ++symbol) {
      if (is_dc && wanted.symbols[symbol] > 15) return false;
      if (length > kWindowBits) continue;
      std::fill_n(first + (next << (kWindowBits - length)), 1 << (kWindowBits - length),
                  length << 8 | wanted.symbols[symbol]);
    }
    code.limits[length - 1] = next << (kLongestCode - length);
  }

  for (uint32_t window = 0; !is_dc && window < std::size(leaps); ++window) {
    int bits = 0;
    int coefficients = 0;
    while (bits < kWindowBits && coefficients < kEndsBlock) {
      const uint32_t found = first[(window << bits) % std::size(first)];
      if (found == 0 || bits + static_cast<int>(found >> 8) > kWindowBits ||
          coefficients + coefficients_of(found) >= kCoefficients) {
        break;
      }
      bits += bits_of(found);
      coefficients += ends_block(found) ? kEndsBlock : coefficients_of(found);
    }
    leaps[window] = {static_cast<uint8_t>(bits),
                     static_cast<uint8_t>(bits == 0 ? kNoLeap : coefficients)};
  }
  table = wanted;
  return true;
}

inline uint32_t Packer::Code::find(uint64_t bits) const {
  const uint32_t found = first[bits >> (64 - kWindowBits)];
  return found != 0 ? found : code.find<kWindowBits>(bits >> (64 - kLongestCode));
}

inline bool Packer::skip_block(Cursor& cursor, const Code& dc_code, const Code& ac_code,
                               int16_t& dc) {
  cursor.refill();
  uint32_t found = dc_code.find(cursor.bits());
  if (found == 0) return false;
  if (const int size = static_cast<int>(found & 15); size > 0) {
    dc = static_cast<int16_t>(dc + signed_value(cursor.bits() << (found >> 8) >> 32, size));
  }
  cursor.skip(bits_of(found));

  for (int index = 1;;) {
    // A window's bits are always at hand, so the lookup need not wait for the refill.
    const Leap leap = ac_code.leaps[cursor.bits() >> (64 - kWindowBits)];
    cursor.refill();
    if (index + leap.coefficients < kCoefficients) {
      index += leap.coefficients;
      cursor.skip(leap.bits);
      continue;
    }
    if (leap.coefficients >= kEndsBlock && index + leap.coefficients < kEndsBlock + kCoefficients) {
      cursor.skip(leap.bits);
      return true;
    }
    // The code is long, or the block may end without a symbol that says so.
    found = ac_code.find(cursor.bits());
    if (found == 0) return false;
    cursor.skip(bits_of(found));
    if (ends_block(found)) return true;
    index += coefficients_of(found);
    if (index >= kCoefficients) return index == kCoefficients;
  }
}

// Returns how many bytes it wrote, or nothing if the markers are not as expected.
std::optional<size_t> Packer::unstuff(std::span<const uint8_t> data, uint8_t* target) {
  ends_.clear();
  size_t written = 0;
  for (;;) {
    const auto* mark = static_cast<const uint8_t*>(std::memchr(data.data(), 0xFF, data.size()));
    if (mark == nullptr || mark == &data.back()) return std::nullopt;
    const size_t before = mark - data.data();
    std::memcpy(target + written, data.data(), before + 1);
    data = data.subspan(before + 2);
    written += before + (mark[1] == 0 ? 1 : 0);
    if (mark[1] == 0) continue;
    if (mark[1] != kEndOfImage && mark[1] != kFirstRestart + ends_.size() % 8) return std::nullopt;
    ends_.push_back(written);
    if (mark[1] == kEndOfImage) return written;
  }
}

bool Packer::index(const Frame& frame, const uint8_t* data, Run* runs) const {
  const int columns = frame.mcu_columns();
  const int interval =
      frame.restart_interval > 0 ? frame.restart_interval : columns * frame.mcu_rows();
  const int mcus_per_run = frame.mcus_per_run();
  const int luma_blocks = frame.luma_blocks();
  const int blocks = luma_blocks + frame.components - 1;
  const Code* const codes = codes_.data();
  Cursor cursor(data, 0);
  int16_t dc[3] = {};
  auto end = ends_.begin();
  int until_restart = interval;
  for (int row = 0; row < frame.mcu_rows(); ++row) {
    for (int column = 0; column < columns; ++column, --until_restart) {
      if (until_restart == 0) {
        // Decoders skip only to the next byte.
        if ((cursor.position() + 7) / 8 != *end || end + 1 == ends_.end()) return false;
        cursor = Cursor(data, *end++);
        std::ranges::fill(dc, 0);
        until_restart = interval;
      }
      if ((column & (mcus_per_run - 1)) == 0) {
        *runs++ = {static_cast<uint32_t>(cursor.position()), {dc[0], dc[1], dc[2]}};
      }
      for (int block = 0; block < blocks; ++block) {
        const int component = std::max(0, block + 1 - luma_blocks);
        const Code* pair = codes + (component == 0 ? 0 : 2);
        if (!skip_block(cursor, pair[0], pair[1], dc[component])) return false;
      }
      if (cursor.position() > 8 * *end) return false;
    }
  }
  return true;
}

const Packed* Packer::pack(const Scan& scan) {
  const Frame& frame = scan.frame;
  const uint32_t run_count = frame.runs_per_row() * frame.mcu_rows();
  // A header can claim a size that its data could never fill.
  if (scan.data.size() > kMaxDataBytes || run_count > 4 * scan.data.size()) return nullptr;
  const size_t needed = scan.packed_bytes() + kOverrunBytes;
  if (buffer_.size() < needed) buffer_.resize(needed);
  auto* packed = new (buffer_.data()) Packed{.frame = frame, .run_count = run_count};
  std::memcpy(packed->quantisers, scan.quantisers, sizeof(scan.quantisers));
  codes_.resize(std::size(scan.tables));
  for (int i = 0; i < (frame.components == 1 ? 2 : 4); ++i) {
    if (!codes_[i].set(scan.tables[i], i % 2 == 0)) return nullptr;
    packed->codes[i] = codes_[i].code;
  }

  auto* runs = reinterpret_cast<Run*>(packed + 1);
  auto* data = reinterpret_cast<uint8_t*>(runs + run_count);
  const std::optional<size_t> bytes = unstuff(scan.data, data);
  if (!bytes || !index(frame, data, runs)) return nullptr;
  packed->word_count = *bytes / sizeof(uint32_t) + kSpareWords;
  return packed;
}

}  // namespace ferry::jpeg
