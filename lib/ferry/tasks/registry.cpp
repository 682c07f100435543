#include <ferry/tasks/registry.h>

#include <ferry/tasks/task_type.h>

namespace ferry {
namespace {
using Define = std::function<TaskDefinition(const std::vector<std::string>&)>;

class RegisteredType final : public TaskType {
 public:
  RegisteredType(std::string name, TargetKind target, Define define)
      : TaskType({.target = target,
                  .models = {target == TargetKind::mask ? ModelKind::segmentation
                                                        : ModelKind::classification,
                             ModelKind::custom},
                  .is_built_in = false}),
        name_(std::move(name)),
        define_(std::move(define)) {}

  int outputs(const TaskSetup& setup) const override {
    const int stated = define_(setup.names).outputs;
    return stated > 0 ? stated : TaskType::outputs(setup);
  }

  Task make(const TaskSetup& setup) const override {
    Task task = define_(setup.names).task;
    if (!task.loss) throw Error("the task `" + name_ + "` has no `loss`");
    return task;
  }

  std::unique_ptr<Observer> observe(const TaskSetup& setup, Task& /*task*/,
                                    const Samples& samples) const override {
    const auto error = define_(setup.names).error;
    if (!error) return nullptr;
    return observe_rows(samples, [this, error](const Outputs& outputs, const Batch& batch) {
      return checked("error", error(outputs, batch), batch.size(), 1);
    });
  }

  report::Findings examine(const TaskSetup& setup, const Notes& notes) const override {
    const SampleRows seen(notes);
    return {.table = {.total = seen.rows.size(0)},
            .sections = {worst_section(setup, seen, "the samples with the largest error.")}};
  }

  std::vector<std::string> columns(const TaskSetup& setup) const override {
    std::vector<std::string> names = define_(setup.names).columns;
    if (!names.empty()) return names;
    for (int index = 0; index < outputs(setup); ++index) names.push_back(std::to_string(index));
    return headings({}, "score_", names);
  }

  at::Tensor predict(const TaskSetup& setup, const Outputs& outputs) const override {
    const auto own = define_(setup.names).predict;
    return checked("predict", own ? own(outputs) : static_cast<const at::Tensor&>(outputs),
                   outputs.size(0), std::ssize(columns(setup)));
  }

 private:
  at::Tensor checked(const char* function, const at::Tensor& values, int64_t rows,
                     int64_t columns) const {
    if (values.dim() > 0 && values.size(0) == rows && values.numel() == rows * columns) {
      return values.reshape({rows, columns});
    }
    throw Error(c10::str("`", function, "` of the task `", name_, "` gives ", values.sizes()),
                c10::str("it must return ", rows, " x ", columns, " numbers"));
  }

  std::string name_;
  Define define_;
};

}  // namespace

void register_task(const std::string& name, TargetKind target, Define define) {
  task_types().add(name, std::make_shared<RegisteredType>(name, target, std::move(define)));
}

}  // namespace ferry
