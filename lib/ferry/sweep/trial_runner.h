#pragma once

#include <functional>
#include <future>
#include <map>

#include <ferry/experiment/shared_parts.h>
#include <ferry/run/metrics.h>
#include <ferry/sweep/sweep_folder.h>

namespace ferry {

// The trials that have been trained, and whose last files are still being written.
using Endings = std::map<const Trial*, std::shared_future<Summary>>;

// Trains, in order, the trials that have not ended and that no other process has claimed. A trial
// that fails by itself is recorded. `device` replaces the config's unless it is empty. `meanwhile`
// is called after all training, before the wait for the last files.
void run_open_trials(const SweepPlan& plan, const SweepFolder& folder, SharedParts& shared,
                     const std::string& device, int jobs,
                     const std::function<void(const Endings&)>& meanwhile = {});

}  // namespace ferry
