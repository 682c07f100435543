// Splits with folds or groups. Stored runs rely on these rules, so they must never change.
#pragma once

#include <string>
#include <vector>

#include <ferry/data/hold_out.h>
#include <ferry/data/source.h>

namespace ferry {

inline uint64_t seed_of_split(const SourceOptions& options) {
  return options.split_seed.value_or(options.seed);
}

// Takes out the fold, or the fraction, that `options` ask for. Each stratum is spread as evenly as
// whole groups allow. `groups` is empty, or has a name for each sample.
HeldOut draw_split(const std::vector<RankedSample>& samples, const std::vector<std::string>& groups,
                   const SourceOptions& options, size_t classes);

// For samples that are known only by their number.
std::vector<RankedSample> ranked_at_random(const std::vector<uint32_t>& strata, uint64_t seed);

}  // namespace ferry
