#pragma once

#include <vector>

#include <ferry/check/detail/scan.h>

namespace ferry::check {

struct Duplicate {
  uint32_t sample = 0;
  // It comes before `sample`.
  uint32_t original = 0;
  bool is_exact = false;
};

// Each list names a sample at most once. Copies within a split that share a label do no harm, and
// are in neither.
struct Duplicates {
  std::vector<Duplicate> across_splits;
  std::vector<Duplicate> with_other_labels;
};

Duplicates find_duplicates(const Scan& scan);

}  // namespace ferry::check
