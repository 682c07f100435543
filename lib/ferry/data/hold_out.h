// The rule for taking a fraction out of training samples that have no groups. Released runs rely on
// it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ferry {

struct RankedSample {
  // Each stratum, such as a class, gives its fraction and keeps at least one sample.
  uint32_t stratum = 0;
  // Within a stratum, the lowest are held out.
  uint64_t rank = 0;
};

// Indices, in ascending order.
struct HeldOut {
  std::vector<int64_t> train;
  std::vector<int64_t> val;
};

// With `every_stratum`, each gives at least one sample if it has two.
HeldOut hold_out(const std::vector<RankedSample>& samples, double fraction,
                 bool every_stratum = false);

}  // namespace ferry
