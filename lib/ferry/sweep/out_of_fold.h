#pragma once

#include <ferry/sweep/trial_runner.h>

namespace ferry {

// Predicts each sample with those of `trials` that held it out. Writes the predictions, and the
// samples whose labels they contradict most.
void write_out_of_fold(const SweepPlan& plan, const std::vector<const Trial*>& trials,
                       const Endings& endings, const SweepFolder& folder, SharedParts& shared);

}  // namespace ferry
