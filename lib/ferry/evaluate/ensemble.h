#pragma once

#include <ferry/tasks/task_type.h>

namespace ferry {

// Returns a model that averages the members' predictions. Each has the setup of the same place.
Model make_ensemble(std::vector<Model> members, std::vector<TaskSetup> setups,
                    const TaskType& type);

// Returns the mean of what validation chose for each, such as thresholds.
Metrics mean_of_fitted(const std::vector<TaskSetup>& setups);

}  // namespace ferry
