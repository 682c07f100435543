// What the ranks of an experiment tell one another outside training.
#pragma once

#include <string>
#include <vector>

#include <ferry/report/findings.h>
#include <ferry/run/progress.h>

namespace ferry {

class Ranks;

// An InputError unless the ranks differ only in what belongs to a host, such as paths and workers.
void require_same_run(Ranks& ranks, const FlatSettings& settings);

// As one process would have made them, from the whole split.
report::Observations gather_observations(Ranks& ranks, report::Observations own);

// Sorted, and each once.
std::vector<std::string> gather_names(Ranks& ranks, const std::vector<std::string>& own);

}  // namespace ferry
