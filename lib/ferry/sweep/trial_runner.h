#pragma once

#include <ferry/experiment/shared_parts.h>
#include <ferry/sweep/sweep_folder.h>

namespace ferry {

// Trains, in order, the trials that have not ended and that no other process has claimed. A trial
// that fails by itself is recorded. `device` replaces the config's unless it is empty.
void run_open_trials(const SweepPlan& plan, const SweepFolder& folder, SharedParts& shared,
                     const std::string& device, int jobs);

}  // namespace ferry
