#pragma once

#include <optional>

#include <ferry/comparison/comparison.h>
#include <ferry/sweep/plan.h>

namespace ferry {

// Trains the trials that `options.out` still lacks, and writes the results there. For several jobs
// it starts copies of this program, in which it returns nothing.
std::optional<Comparison> run_sweep(const SweepOptions& options);

// Each of `folders` is a run, or a sweep that stands for all its runs.
Comparison compare_runs(const std::vector<std::filesystem::path>& folders,
                        const std::string& metric);

}  // namespace ferry
