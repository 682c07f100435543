#include <ferry/evaluate/ensemble.h>

#include <ATen/ops/stack.h>

#include <ferry/comparison/statistics.h>

namespace ferry {
namespace {

class Ensemble final : public detail::AnyModule {
 public:
  Ensemble(std::vector<Model> members, std::vector<TaskSetup> setups, const TaskType& type)
      : members_(std::move(members)), setups_(std::move(setups)), type_(type) {}

  Outputs forward(const Batch& batch) override {
    std::vector<at::Tensor> outputs;
    outputs.reserve(members_.size());
    for (const Model& member : members_) outputs.push_back(member.forward(batch).to(at::kFloat));
    return type_.average(setups_, at::stack(outputs));
  }

  // It never learns, and its members move their own tensors.
  NamedTensors parameters() const override { return {}; }
  NamedTensors buffers() const override { return {}; }
  void set_training(bool /*on*/, const detail::NameTest& /*is_frozen*/) override {}
  void will_move_to(at::Device device) override {
    for (const Model& member : members_) member.to(device);
  }

 private:
  std::vector<Model> members_;
  std::vector<TaskSetup> setups_;
  const TaskType& type_;
};

}  // namespace

Model make_ensemble(std::vector<Model> members, std::vector<TaskSetup> setups,
                    const TaskType& type) {
  if (members.size() == 1) return members[0];
  return Model(std::shared_ptr<detail::AnyModule>(
      std::make_shared<Ensemble>(std::move(members), std::move(setups), type)));
}

Metrics mean_of_fitted(const std::vector<TaskSetup>& setups) {
  std::map<std::string, std::vector<double>> values;
  for (const TaskSetup& setup : setups) {
    for (const auto& [name, value] : setup.fitted.value_or(Metrics()))
      values[name].push_back(value);
  }
  Metrics means;
  for (const auto& [name, all] : values) means[name] = mean_of(all);
  return means;
}

}  // namespace ferry
