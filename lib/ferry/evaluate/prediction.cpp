#include <c10/core/GradMode.h>
#include <fmt/core.h>

#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/data/image_files.h>
#include <ferry/evaluate/prediction_folder.h>
#include <ferry/experiment/hardware.h>
#include <ferry/tensor/autocast.h>
#include <ferry/train/precision.h>

namespace ferry {

Predictions TrainedModel::predict(const std::vector<std::filesystem::path>& paths,
                                  const std::filesystem::path& folder, MaskOutputs masks) const {
  require_images_and_known_outputs("predict");
  if ((masks.probabilities || masks.full_size) && !settings_.source.masks) {
    throw InputError("--probabilities and --full-size are for segmentation",
                     "leave them out; predictions.csv has this run's results");
  }
  const std::shared_ptr<const Dataset> images = open_image_files(paths);
  check_prediction_folder(folder, *this, *images, paths, masks);
  LoaderOptions options = settings_.loader;
  // Each unreadable file gets a row that says why.
  if (!overrides("data.max_unreadable")) options.max_unreadable = 1;
  // Images of unequal sizes would be padded.
  if (settings_.source.masks) options.batch_size = 1;
  Hardware hardware(settings_);
  const at::Device device = hardware.device();
  const at::ScalarType dtype = dtype_of(hardware.precision());
  Loader loader(images, options, Split::validation, device, dtype);
  const Loaded loaded = load(on_hardware(resolve_without_data(settings_, classes_), hardware));

  const TaskType& type = settings_.task_type();
  Predictions result{folder / "predictions.csv", static_cast<int64_t>(images->size())};
  report::PredictionTable table(result.table, type.columns(loaded.setup));
  const PredictionWriter write =
      type.writer({loaded.setup, loaded.task, loaded.model, loader, *images, folder, masks});
  hardware.wait_until_ready();
  const c10::NoGradGuard no_grad;
  const ComputeStream stream(device);
  loaded.model.to(device);
  const Autocast autocast(device.type(), dtype);
  for (const Batch& batch : loader.epoch(0)) {
    throw_if_stopped();
    write(batch, table);
    result.done += batch.size();
    log::status(
        fmt::format("{} of {} images", human_count(result.done), human_count(result.images)));
  }
  log::status("");
  for (const SkippedFile& image : loader.skipped_files())
    table.add_failure(image.name, image.reason);
  table.publish();
  return result;
}

}  // namespace ferry
