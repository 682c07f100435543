// Each symbol must wait for the length of the one before it, which leaves a core mostly idle. So
// several lanes go through different parts of the data in turns, with hardly any branches. Without
// restart markers, a lane starts at a guess; a Huffman decoder soon falls into step by itself.
#include <ferry/image/jpeg/block_finder.h>

#include <algorithm>
#include <array>

namespace ferry::jpeg {
namespace {

constexpr int kLanes = 3;
constexpr int kMostBlocksPerMcu = 6;
constexpr uint32_t kMostBitsPerStep = 32;
// With fewer steps left than this, a lane finishes alone.
constexpr uint32_t kFewSteps = 4;

// The start of one of an MCU's blocks, or the rest of it.
struct Phase {
  const CodeTable* table;
  // After a step within the block, and after one that ends it.
  const Phase* next[2];
};

struct Walker {
  uint32_t bit;
  // How many coefficients of the block it has passed.
  uint32_t index;
  const Phase* phase;
  // Where the end of this block goes.
  uint32_t* end;
};

struct Lane {
  Walker walker;
  uint32_t last_bit;
  uint32_t* last_end;
  // The bit after the latest invalid code, or 0.
  uint32_t fault = 0;

  uint32_t safe_steps() const {
    const uint32_t bits = last_bit - std::min(last_bit, walker.bit);
    return std::min((bits + kMostBitsPerStep - 1) / kMostBitsPerStep,
                    static_cast<uint32_t>(last_end - walker.end));
  }
};

// For a long code, or where the block may end without a symbol that says so.
[[gnu::noinline]] Leap one_symbol(const CodeTable& table, uint64_t bits, uint32_t bit,
                                  uint32_t index, uint32_t& fault) {
  const Symbol symbol = table.find(bits);
  const int coefficients = index == 0 ? 1 : symbol.coefficients();
  const bool has_ended = index > 0 && symbol.ends_block();
  const bool is_valid = symbol.is_valid() && (has_ended || index + coefficients <= kCoefficients);
  if (!is_valid) fault = bit + 1;
  const bool is_last = !is_valid || has_ended || index + coefficients == kCoefficients;
  return {static_cast<uint8_t>(std::max(symbol.bits(), 1)),
          static_cast<uint8_t>(is_last ? Leap::kEndsBlock : coefficients)};
}

[[gnu::always_inline]] inline void step(const uint8_t* data, Walker& walker, uint32_t& fault) {
  const uint64_t bits = bits_at(data, walker.bit);
  Leap leap = walker.phase->table->leaps[bits >> (64 - kWindowBits)];
  if (((walker.index + leap.coefficients) & kCoefficients) != 0) [[unlikely]] {
    leap = one_symbol(*walker.phase->table, bits, walker.bit, walker.index, fault);
  }
  const uint32_t index = walker.index + leap.coefficients;
  const size_t has_ended = index / Leap::kEndsBlock;
  walker.bit += leap.bits;
  walker.index = index & (has_ended - 1);
  walker.phase = walker.phase->next[has_ended];
  *walker.end = walker.bit;
  walker.end += has_ended;
}

class BlockFinder {
 public:
  BlockFinder(const PlainScan& scan, std::vector<uint32_t>& storage)
      : scan_(scan),
        blocks_per_mcu_(scan.blocks_per_mcu()),
        blocks_(scan.mcus() * blocks_per_mcu_) {
    for (uint32_t block = 0; block < blocks_per_mcu_; ++block) {
      const CodeTables& tables =
          scan.tables[static_cast<int>(block) < scan.frame.luma_blocks() ? 0 : 1];
      const Phase* rest = &phases_[2 * block + 1];
      const Phase* next_block = &phases_[2 * ((block + 1) % blocks_per_mcu_)];
      phases_[2 * block] = {&tables.dc, {rest, next_block}};
      phases_[2 * block + 1] = {&tables.ac, {rest, next_block}};
    }
    storage.resize(std::max<size_t>(storage.size(), size_t{kLanes} * blocks_));
    ends_ = storage.data();
  }

  std::span<const uint32_t> find() {
    const bool is_valid =
        scan_.mcus_per_stretch() < scan_.mcus() ? walk_stretches() : walk_from_guesses();
    return {ends_, is_valid ? blocks_ : 0};
  }

 private:
  using Lanes = std::array<Lane, kLanes>;

  Lane start(uint32_t bit, uint32_t last_bit, uint32_t* ends, uint32_t blocks) const {
    return {{bit, 0, phases_.data(), ends}, last_bit, ends + blocks};
  }

  void finish_alone(Lane& lane) const {
    while (lane.safe_steps() > 0) step(scan_.data, lane.walker, lane.fault);
  }

  // Returns the lane that is nearly at its end.
  Lane& walk_together(Lanes& lanes) const {
    const uint8_t* const data = scan_.data;
    for (;;) {
      Lane& shortest = *std::ranges::min_element(lanes, {}, &Lane::safe_steps);
      uint32_t steps = shortest.safe_steps();
      if (steps < kFewSteps) return shortest;
      // As separate variables, these stay in registers.
      Walker first = lanes[0].walker;
      Walker second = lanes[1].walker;
      Walker third = lanes[2].walker;
      for (; steps > 0; --steps) {
        step(data, first, lanes[0].fault);
        step(data, second, lanes[1].fault);
        step(data, third, lanes[2].fault);
      }
      lanes[0].walker = first;
      lanes[1].walker = second;
      lanes[2].walker = third;
    }
  }

  // Decoders skip only to the next byte at a restart.
  bool finish_exactly(Lane& lane) const {
    finish_alone(lane);
    const bool is_last = lane.last_end == ends_ + blocks_;
    return lane.fault == 0 && lane.walker.end == lane.last_end &&
           lane.walker.bit <= lane.last_bit && (is_last || lane.walker.bit + 8 > lane.last_bit);
  }

  bool walk_stretches() const {
    const uint32_t each = scan_.mcus_per_stretch() * blocks_per_mcu_;
    const uint32_t count = (blocks_ + each - 1) / each;
    if (count > scan_.stretch_ends.size()) return false;
    uint32_t begun = 0;
    const auto next_stretch = [&] {
      const uint32_t number = begun++;
      return start(number == 0 ? 0 : scan_.stretch_ends[number - 1], scan_.stretch_ends[number],
                   ends_ + number * each, std::min(each, blocks_ - number * each));
    };
    if (count >= kLanes) {
      Lanes lanes{next_stretch(), next_stretch(), next_stretch()};
      while (begun < count) {
        Lane& lane = walk_together(lanes);
        if (!finish_exactly(lane)) return false;
        lane = next_stretch();
      }
      walk_together(lanes);
      return std::ranges::all_of(lanes, [&](Lane& lane) { return finish_exactly(lane); });
    }
    while (begun < count) {
      if (Lane lane = next_stretch(); !finish_exactly(lane)) return false;
    }
    return true;
  }

  // Goes on with the lane that is known to be right, until it ends an MCU where the guess did. From
  // there on the two are the same.
  void catch_up(Lane& known, const Lane& guess, const uint32_t* guessed) const {
    for (const uint32_t* at = guessed + blocks_per_mcu_;
         at <= guess.walker.end && known.safe_steps() > 0;) {
      step(scan_.data, known.walker, known.fault);
      if (known.walker.phase != phases_.data()) continue;
      while (at <= guess.walker.end && at[-1] < known.walker.bit) at += blocks_per_mcu_;
      if (at > guess.walker.end || at[-1] != known.walker.bit || guess.fault > at[-1] ||
          guess.walker.end - at >= known.last_end - known.walker.end) {
        continue;
      }
      uint32_t* const end =
          std::copy(at, static_cast<const uint32_t*>(guess.walker.end), known.walker.end);
      known.walker = guess.walker;
      known.walker.end = end;
      return;
    }
  }

  bool walk_from_guesses() const {
    // The last symbols are left to the known lane, since only it knows where the blocks run out.
    const uint32_t bits = scan_.stretch_ends[0];
    const uint32_t part = (bits - std::min(bits, 4 * kMostBitsPerStep)) / kLanes;
    Lanes lanes{};
    for (uint32_t i = 0; i < kLanes; ++i) {
      lanes[i] = start(i * part, (i + 1) * part, ends_ + size_t{i} * blocks_, blocks_);
    }
    walk_together(lanes);
    for (Lane& lane : lanes) finish_alone(lane);
    lanes[0].last_bit = bits;
    for (size_t i = 1; i < kLanes; ++i) catch_up(lanes[0], lanes[i], ends_ + i * blocks_);
    return finish_exactly(lanes[0]);
  }

  const PlainScan& scan_;
  const uint32_t blocks_per_mcu_;
  const uint32_t blocks_;
  std::array<Phase, 2 * kMostBlocksPerMcu> phases_{};
  uint32_t* ends_;
};

}  // namespace

std::span<const uint32_t> find_blocks(const PlainScan& scan, std::vector<uint32_t>& storage) {
  return BlockFinder(scan, storage).find();
}

}  // namespace ferry::jpeg
