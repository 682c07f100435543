#include <c10/core/GradMode.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/escape.h>
#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/data/dataset_view.h>
#include <ferry/evaluate/intervals.h>
#include <ferry/evaluate/trained_model.h>
#include <ferry/experiment/registered.h>
#include <ferry/experiment/run_data.h>
#include <ferry/experiment/run_task.h>
#include <ferry/tensor/autocast.h>
#include <ferry/train/precision.h>
#include <ferry/train/validator.h>

namespace ferry {
namespace {

// Other data may lack some classes, tags or numbers, which would shift the places of the rest.
class Relabelled final : public DatasetView {
 public:
  Relabelled(std::shared_ptr<const Dataset> samples, const std::vector<std::string>& names,
             const std::vector<std::string>& known)
      : DatasetView(std::move(samples)), known_(known.size()) {
    for (const std::string& name : names) {
      places_.push_back(std::ranges::find(known, escape_non_utf8(name)) - known.begin());
      if (places_.back() < std::ssize(known)) continue;
      const std::string nearest = nearest_name(name, known);
      throw InputError(fmt::format("the data has the label `{}`, which the run never saw", name),
                       nearest.empty() ? "leave it out; `ferry predict` takes samples of any kind"
                                       : fmt::format("the run calls one `{}`", nearest));
    }
  }

  int64_t label(size_t index) const override { return places_.at(DatasetView::label(index)); }
  size_t target_size() const override { return DatasetView::target_size() > 0 ? known_ : 0; }

  // What this data does not have is unknown.
  void read_target(size_t index, std::span<float> values) const override {
    std::vector<float> own(places_.size());
    DatasetView::read_target(index, own);
    std::ranges::fill(values, NAN);
    for (size_t at = 0; at < own.size(); ++at) values[places_[at]] = own[at];
  }

 private:
  size_t known_;
  std::vector<int64_t> places_;
};

Metrics validate(const Model& model, const Task& task, BatchSource& batches,
                 const Hardware& hardware, Collector* observer) {
  return Validator(model, task, {hardware.device(), hardware.precision()}, observer).run(batches);
}

}  // namespace

Evaluation TrainedModel::evaluate() const {
  Settings asked = settings_;
  if (!others_.empty() && asked.source.folds > 0) {
    throw InputError(
        "most runs of this sweep were trained on each fold, so their ensemble needs other data",
        "give data.root=OTHER or data.val_split=NAME; out_of_fold.csv has the predictions for the "
        "folds");
  }
  if (holds_tensors(asked.dataset)) {
    Hardware hardware(asked);
    const RunData data(asked, hardware);
    if (!data.val)
      throw InputError("this data has no validation split", "set data.val_fraction=0.1");
    const Loaded loaded = load(data.settings);
    hardware.wait_until_ready();
    const ComputeStream stream(hardware.device());
    loaded.model.to(hardware.device());
    return {validate(loaded.model, loaded.task, *data.val, hardware, nullptr)};
  }
  // A fraction that is drawn now would hold samples that the folds have trained on.
  const bool leaves_folds = overrides("data.folds") && asked.source.folds == 0;
  if ((overrides("data.root") || leaves_folds) && !overrides("data.val_fraction"))
    asked.source.val_fraction = 0;
  const Source source = open_samples(asked);
  if (!source.val) log::info("evaluating every sample, since none is set aside for validation");
  const TaskType& type = asked.task_type();
  std::shared_ptr<const Dataset> samples = source.val ? source.val : source.train;
  if (!samples->has_masks() && type.traits.knows_outputs) {
    samples = std::make_shared<Relabelled>(samples, source.classes, classes_);
  }
  Session session(*this, asked, samples);
  Loaded& loaded = session.loaded;
  const std::unique_ptr<Observer> observer =
      type.observe(loaded.setup, loaded.task, session.batches.samples());
  const ResolvedSettings settings = resolve_without_data(asked, classes_);
  // A user's factory may hand out one metric each time, which cannot serve several blocks.
  const auto make_metric = [&]() -> std::shared_ptr<Metric> {
    std::shared_ptr<Metric> metric = make_task(settings, loaded.setup.fitted).metric;
    return metric == loaded.task.metric ? nullptr : metric;
  };
  IntervalCollector collector(session.batches.samples(), settings.shape.classes, make_metric,
                              observer.get());
  Evaluation result{
      validate(loaded.model, loaded.task, session.batches.source(), session.hardware, &collector)};
  result.intervals = collector.intervals(result.metrics);
  if (const Notes notes = observer ? observer->take() : Notes(); !notes.empty()) {
    result.findings = type.examine(loaded.setup, notes);
    if (samples->holds_text()) result.findings->table.unit = "texts";
  }
  return result;
}

void TrainedModel::judge(const std::shared_ptr<const Dataset>& samples,
                         const std::filesystem::path& folder, SharedParts& shared,
                         const std::function<void(Judgement)>& take) const {
  Settings settings = settings_for_inputs();
  settings.loader.shared_cache = shared.cache;
  Session session(*this, settings, samples, &shared);
  Loaded& loaded = session.loaded;
  const TaskType& type = settings.task_type();
  const Samples batches = session.batches.samples();
  std::vector<Judgement> judgements(samples->size());
  for (uint32_t sample = 0; sample < judgements.size(); ++sample)
    judgements[sample].example.sample = sample;
  if (const std::unique_ptr<Observer> observer = type.observe(loaded.setup, loaded.task, batches)) {
    validate(loaded.model, loaded.task, session.batches.source(), session.hardware, observer.get());
    loaded.model.set_training(false);
    if (const Notes notes = observer->take(); !notes.empty()) {
      const SampleRows seen(notes);
      const at::Tensor errors = type.errors(loaded.setup, seen.rows);
      for (int64_t row = 0; row < errors.size(0); ++row) {
        judgements[seen.sample(row)].example.captions = type.captions(loaded.setup, seen.rows[row]);
        judgements[seen.sample(row)].error = errors[row].item<double>();
      }
    }
  }
  const PredictionWriter write =
      type.writer({loaded.setup, loaded.task, loaded.model, batches, folder});
  const c10::NoGradGuard no_grad;
  const Autocast autocast(session.hardware.device().type(), dtype_of(session.hardware.precision()));
  for (const Batch& batch : session.batches.source().epoch(0)) {
    throw_if_stopped();
    std::vector<std::vector<std::string>> cells = write(batch);
    for (size_t row = 0; row < cells.size(); ++row)
      judgements[batches.last[row]].cells = std::move(cells[row]);
  }
  for (Judgement& judgement : judgements) take(std::move(judgement));
}

}  // namespace ferry
