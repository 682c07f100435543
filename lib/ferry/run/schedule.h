#pragma once

#include <cstdint>

#include <ferry/run/options.h>

namespace ferry {

/// The share of the full learning rate for `step`, counted from 0. It keeps no state, so a
/// resumed run needs none.
double lr_factor(const ScheduleOptions& options, int64_t step, int64_t steps_per_epoch,
                 int64_t epochs);

}  // namespace ferry
