#include <ferry/sweep/out_of_fold.h>

#include <fmt/core.h>

#include <future>

#include <ferry/base/text.h>
#include <ferry/data/dataset_view.h>
#include <ferry/evaluate/trained_model.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/report/sections_page.h>

namespace ferry {
namespace {
using report::PredictionTable;

constexpr size_t kSuspectsOnPage = 100;

// The columns that say what a sample is, and how it is labelled.
class SampleCells {
 public:
  SampleCells(const Source& source, TargetKind target)
      : names_(source.classes), target_(target), samples_(whole_of(source.val)) {}

  const std::shared_ptr<const Dataset>& samples() const { return samples_; }

  std::vector<std::string> columns() const {
    std::vector<std::string> all{"fold"};
    if (samples_->holds_text()) all.emplace_back("text");
    if (target_ != TargetKind::numbers) all.emplace_back("label");
    for (size_t at = 0; target_ == TargetKind::numbers && at < names_.size(); ++at)
      all.push_back("label_" + names_[at]);
    return all;
  }

  std::vector<std::string> cells(size_t sample, int fold) const {
    std::vector all{std::to_string(fold)};
    if (samples_->holds_text()) all.push_back(PredictionTable::text(shown_text(*samples_, sample)));
    std::vector<float> values(samples_->target_size());
    if (!values.empty()) samples_->read_target(sample, values);
    std::vector<std::string> labels;
    if (target_ == TargetKind::label) labels = {names_.at(samples_->label(sample))};
    if (target_ == TargetKind::mask) labels = {samples_->mask_name(sample)};
    for (size_t at = 0; at < values.size(); ++at) {
      if (target_ == TargetKind::numbers)
        all.push_back(std::isnan(values[at]) ? "" : PredictionTable::number(values[at]));
      if (values[at] >= 0.5F) labels.push_back(names_[at]);
    }
    if (target_ != TargetKind::numbers) all.push_back(PredictionTable::text(join(labels, "|")));
    return all;
  }

 private:
  std::vector<std::string> names_;
  TargetKind target_;
  std::shared_ptr<const Dataset> samples_;
};

struct Suspect {
  report::Example example;
  double error;
  int fold;
  std::string prediction;
};

void write_suspects(std::vector<Suspect> suspects, const SampleCells& labels,
                    const std::string& prediction_column, const Settings& settings,
                    const Directory& folder) {
  std::ranges::sort(suspects, {}, [](const Suspect& suspect) {
    return std::pair(-suspect.error, suspect.example.sample);
  });
  std::vector<std::string> columns = labels.columns();
  columns.insert(columns.begin(), {"rank", "suspicion"});
  columns.push_back(prediction_column);
  PredictionTable table(folder.path() / "wrong_labels.csv", columns);
  report::Section section{
      "suspects", "Labels to check, the most doubtful first",
      "Each prediction is from a model that was not trained on that sample. A sample may be here "
      "because "
      "its label is wrong, or only because it is hard. wrong_labels.csv ranks all samples.",
      report::kCaptionKeys};
  size_t rank = 0;
  for (const Suspect& suspect : suspects) {
    std::vector<std::string> cells = labels.cells(suspect.example.sample, suspect.fold);
    cells.insert(cells.begin(), {std::to_string(++rank), PredictionTable::number(suspect.error)});
    cells.push_back(suspect.prediction);
    table.add(labels.samples()->name(suspect.example.sample), cells);
    if (rank <= kSuspectsOnPage) section.examples.push_back(suspect.example);
  }
  table.publish();
  const DecodeOptions decoding =
      settings.source.text ? DecodeOptions() : decoding_of(settings.loader);
  folder.write("wrong_labels.html", report::sections_page("Likely wrong labels", {}, {section},
                                                          labels.samples(), decoding));
}

// They keep the trials' own cache, which has the samples already.
TrainedModel ensemble_of(const std::vector<const Trial*>& trials, const SweepPlan& plan,
                         const SweepFolder& folder) {
  FlatSettings asked = flat_settings(plan.settings_of(*trials[0]));
  std::vector<std::string> overrides;
  for (const std::string key : {"device", "data.cache"}) {
    std::erase(asked[key], '"');
    overrides.push_back(key + "=" + asked[key]);
  }
  TrainedModel model(folder.path_of(*trials[0]), TrainedModel::Epoch::last, overrides);
  model.read_ahead();
  for (size_t at = 1; at < trials.size(); ++at)
    model.add_member({folder.path_of(*trials[at]), TrainedModel::Epoch::last, overrides});
  return model;
}

}  // namespace

void write_out_of_fold(const SweepPlan& plan, const std::vector<const Trial*>& trials,
                       const Endings& endings, const SweepFolder& folder, SharedParts& shared) {
  std::optional<PredictionTable> table;
  std::vector<Suspect> suspects;
  const auto members_of = [&](int fold) {
    std::vector<const Trial*> members = trials;
    std::erase_if(members, [&](const Trial* trial) {
      return trial->changes.at("data.fold") != std::to_string(fold);
    });
    return members;
  };
  const auto start_opening = [&](int fold) {
    return std::async(std::launch::async, [&, members = members_of(fold)] {
      for (const Trial* member : members) {
        if (endings.contains(member)) endings.at(member).get();
      }
      return ensemble_of(members, plan, folder);
    });
  };
  std::future<TrainedModel> next = start_opening(0);
  for (int fold = 0; fold < plan.folds; ++fold) {
    const std::vector<const Trial*> members = members_of(fold);
    const Settings asked = plan.settings_of(*members.at(0));
    const Source source = shared.open(asked);
    if (folder.record_of(*members[0]).setting("dataset.names_and_labels") !=
        fmt::format("{:016x}", source.fingerprint)) {
      throw InputError("the files or labels of the data have changed since " +
                           folder.path_of(*members[0]).string() + " was trained",
                       "for the data as it is now, give --out another folder");
    }
    const TrainedModel model = next.get();
    if (fold + 1 < plan.folds) next = start_opening(fold + 1);
    const SampleCells labels(source, asked.source.target);
    const std::vector<std::string> predicted = model.columns();
    std::vector<std::string> columns = labels.columns();
    columns.insert(columns.end(), predicted.begin(), predicted.end());
    if (!table) table.emplace(folder.directory().path() / "out_of_fold.csv", columns);

    model.judge(source.val, folder.directory().path() / "out_of_fold" / fmt::format("fold{}", fold),
                shared, [&](Judgement judgement) {
                  const uint32_t sample = judgement.example.sample =
                      place_in_whole(*source.val, judgement.example.sample);
                  const std::string name = labels.samples()->name(sample);
                  if (judgement.cells.empty())
                    return table->add_failure(
                        name, "it is unreadable, or the model's output is not a number");
                  std::vector<std::string> cells = labels.cells(sample, fold);
                  cells.insert(cells.end(), judgement.cells.begin(), judgement.cells.end());
                  table->add(name, cells);
                  if (!std::isnan(judgement.error))
                    suspects.push_back(
                        {std::move(judgement.example), judgement.error, fold, judgement.cells[0]});
                });
    if (fold + 1 < plan.folds) continue;
    table->publish();
    if (!suspects.empty())
      write_suspects(std::exchange(suspects, {}), labels, predicted[0], model.settings(),
                     folder.directory());
  }
}

}  // namespace ferry
