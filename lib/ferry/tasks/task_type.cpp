#include <ferry/tasks/task_type.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <ferry/report/html.h>
#include <ferry/report/sections.h>

// The task NAME is made by the function make_NAME_type, in tasks/NAME.cpp.
#define FERRY_TASK(name)                                         \
  do {                                                           \
    extern std::shared_ptr<const TaskType> make_##name##_type(); \
    types[#name] = make_##name##_type();                         \
  } while (false)

namespace ferry {

static auto built_in_tasks() {
  std::map<std::string, std::shared_ptr<const TaskType>> types;
  FERRY_TASK(classification);
  FERRY_TASK(segmentation);
  FERRY_TASK(multilabel);
  FERRY_TASK(regression);
  FERRY_TASK(custom);
  return types;
}

Catalog<std::shared_ptr<const TaskType>>& task_types() {
  static Catalog<std::shared_ptr<const TaskType>> catalog("task", "auto", built_in_tasks());
  return catalog;
}

void TaskType::resolve(TaskOptions& options, const TrainingTargets& targets) const {
  if (!options.balance) return;
  // This is ENet's rule (Paszke et al., 2016), which keeps the weights between 1.4 and 50.
  for (const double share : targets.class_shares()) {
    options.loss.class_weights.push_back(1 / std::log(1.02 + share));
  }
}

std::vector<report::Example::Caption> TaskType::captions(const TaskSetup& /*setup*/,
                                                         const at::Tensor& row) const {
  return {{"error", report::short_number(row.item<double>()), true}};
}

report::Section TaskType::worst_section(const TaskSetup& setup, const SampleRows& seen,
                                        const std::string& text) const {
  std::vector<report::Example> examples;
  for (const int64_t row : worst_of(errors(setup, seen.rows))) {
    examples.push_back({seen.sample(row), captions(setup, seen.rows[row])});
  }
  return report::worst_section(text, std::move(examples));
}

PredictionWriter TaskType::writer(const PredictionJob& job) const {
  return [this, job](const Batch& batch) {
    const Outputs outputs =
        job.task.infer ? job.task.infer(job.model, batch) : job.model.forward(batch);
    const at::Tensor rows = predict(job.setup, outputs).to(at::kCPU, at::kFloat).contiguous();
    std::vector<std::vector<std::string>> results(batch.size());
    for (int64_t index = 0; index < batch.size(); ++index) {
      const std::span row(rows[index].const_data_ptr<float>(), rows[index].numel());
      if (std::ranges::none_of(row, [](float value) { return std::isnan(value); }))
        results[index] = cells(job.setup, row);
    }
    return results;
  };
}

std::vector<std::string> TaskType::cells(const TaskSetup& /*setup*/,
                                         std::span<const float> row) const {
  std::vector<std::string> fields(row.size());
  std::ranges::transform(row, fields.begin(), report::PredictionTable::number);
  return fields;
}

std::vector<std::string> TaskType::headings(std::vector<std::string> first,
                                            const std::string& prefix,
                                            const std::vector<std::string>& names) {
  for (const std::string& name : names) first.push_back(prefix + name);
  return first;
}

}  // namespace ferry
