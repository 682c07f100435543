// `predict` and `embed`, which take samples that have no labels.
#include <c10/core/GradMode.h>
#include <fmt/core.h>

#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/data/dataset_view.h>
#include <ferry/data/image_files.h>
#include <ferry/data/layouts/text_tables.h>
#include <ferry/evaluate/prediction_folder.h>
#include <ferry/report/picture_files.h>
#include <ferry/tasks/heat_maps.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/features.h>
#include <ferry/train/precision.h>

namespace ferry {
namespace {
using report::PredictionTable;

// Writes a row for each sample, and returns how many had results.
Predictions fill_table(const std::filesystem::path& file, std::vector<std::string> columns,
                       const SampleBatches& batches, const Hardware& hardware,
                       const PredictionWriter& write,
                       const std::function<void()>& before_publishing = {}) {
  const Samples samples = batches.samples();
  const Dataset& dataset = samples.dataset;
  if (dataset.holds_text()) columns.emplace_back("text");
  Predictions result{file, static_cast<int64_t>(dataset.size())};
  PredictionTable table(file, columns);
  const c10::NoGradGuard no_grad;
  const Autocast autocast(hardware.device().type(), dtype_of(hardware.precision()));
  for (const Batch& batch : batches.source().epoch(0)) {
    throw_if_stopped();
    std::vector<std::vector<std::string>> rows = write(batch);
    for (size_t row = 0; row < rows.size(); ++row) {
      const uint32_t sample = samples.last[row];
      if (rows[row].empty()) {
        table.add_failure(dataset.name(sample), "the model's output is not a number");
        continue;
      }
      if (dataset.holds_text())
        rows[row].push_back(PredictionTable::text(shown_text(dataset, sample)));
      table.add(dataset.name(sample), rows[row]);
    }
    result.done += batch.size();
    log::status(fmt::format("{} of {}", human_count(result.done), human_count(result.images)));
  }
  log::status("");
  for (const SkippedFile& image :
       samples.images != nullptr ? samples.images->skipped_files() : std::vector<SkippedFile>()) {
    table.add_failure(image.name, image.reason);
  }
  if (before_publishing) before_publishing();
  table.publish();
  return result;
}

}  // namespace

std::shared_ptr<const Dataset> TrainedModel::open_inputs(
    const std::vector<std::filesystem::path>& paths) const {
  return settings_.source.text ? detail::open_unlabelled_texts(paths, settings_.source)
                               : open_image_files(paths);
}

Settings TrainedModel::settings_for_inputs() const {
  Settings settings = settings_;
  // Each unreadable file gets a row that says why.
  if (!overrides("data.max_unreadable")) settings.loader.max_unreadable = 1;
  // Images of unequal sizes would be padded.
  if (settings.source.masks) settings.loader.batch_size = 1;
  return settings;
}

Predictions TrainedModel::predict(const std::vector<std::filesystem::path>& paths,
                                  const std::filesystem::path& folder,
                                  PictureOutputs pictures) const {
  require_samples_and_known_outputs("predict");
  if ((pictures.probabilities || pictures.full_size) && !settings_.source.masks) {
    throw InputError("--probabilities and --full-size are for segmentation",
                     "leave them out; predictions.csv has this run's results");
  }
  if (pictures.heat_maps && (settings_.source.masks || settings_.source.text)) {
    throw InputError("--heat-maps is for models that give scores for a whole image",
                     "leave it out");
  }
  const std::shared_ptr<const Dataset> samples = open_inputs(paths);
  check_prediction_folder(folder, *this, *samples, paths, pictures);
  const Session session(*this, settings_for_inputs(), samples);
  const Loaded& loaded = session.loaded;
  const Samples batches = session.batches.samples();
  const PredictionWriter write = settings_.task_type().writer(
      {loaded.setup, loaded.task, loaded.model, batches, folder, pictures});
  std::vector<std::string> headings = columns();
  if (!pictures.heat_maps)
    return fill_table(folder / kPredictionsFile, headings, session.batches, session.hardware,
                      write);

  headings.emplace_back("heat_map");
  report::PictureNames names(*samples);
  return fill_table(
      folder / kPredictionsFile, headings, session.batches, session.hardware,
      [&](const Batch& batch) {
        std::vector<std::vector<std::string>> rows = write(batch);
        const std::vector<std::string> maps =
            draw_heat_maps(loaded.members, batch, settings_.loader, INT32_MAX);
        if (maps.empty()) {
          throw InputError(
              "this model has no feature map of several places, so it has no heat maps",
              "they need a built-in model, or one that ends in a global average pool; and images "
              "of 64 pixels or more");
        }
        for (size_t row = 0; row < rows.size(); ++row) {
          if (rows[row].empty()) continue;
          const std::filesystem::path name =
              kHeatMapFolder / names.next_for(samples->name(batches.last[row]));
          report::write_with_folder(folder / name, maps[row]);
          rows[row].push_back(PredictionTable::text(name.string()));
        }
        return rows;
      });
}

Predictions TrainedModel::embed(const std::vector<std::filesystem::path>& paths,
                                const std::filesystem::path& folder) const {
  require_samples_and_known_outputs("embed");
  require_one_run("embed");
  const std::shared_ptr<const Dataset> samples = open_inputs(paths);
  check_embedding_folder(folder, *this, *samples, paths);
  const Session session(*this, settings_for_inputs(), samples);
  const LinearHead head(session.loaded.model);
  std::string values;
  int64_t count = 0;
  const auto add_rows = [&](const Batch& batch) {
    const at::Tensor features = head.inputs_for(batch, dtype_of(session.hardware.precision()))
                                    .to(at::kCPU, at::kFloat)
                                    .contiguous();
    values.append(static_cast<const char*>(features.const_data_ptr()), features.nbytes());
    std::vector<std::vector<std::string>> rows(batch.size());
    for (std::vector<std::string>& row : rows) row = {std::to_string(count++)};
    return rows;
  };
  return fill_table(
      folder / kEmbeddingsTable, {"row"}, session.batches, session.hardware, add_rows, [&] {
        report::write_with_folder(folder / kEmbeddingsFile, values,
                                  report::npy_header("<f4", {count, head.weight.size(1)}));
      });
}

}  // namespace ferry
