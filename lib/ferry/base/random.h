#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

namespace ferry {

/// Random numbers that depend only on their keys, such as {seed, purpose, epoch, sample}.
/// The standard distributions differ between libraries, so none is used. Resumed runs rely on
/// these sequences: they must never change.
class KeyedRandom {
 public:
  KeyedRandom(std::initializer_list<uint64_t> keys) {
    for (const uint64_t key : keys) state_ = next() ^ key;
  }

  /// SplitMix64.
  uint64_t next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  /// In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  bool chance(double probability) { return uniform() < probability; }

  /// In [0, count); the bias is under count / 2^64.
  uint64_t below(uint64_t count) { return next() % count; }

  template <class T>
  void shuffle(std::span<T> items) {
    for (size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

 private:
  uint64_t state_ = 0;
};

}  // namespace ferry
