#include <ferry/experiment/last_findings.h>

#include <ferry/base/explain.h>
#include <ferry/base/log.h>
#include <ferry/data/dataset_view.h>
#include <ferry/models/entry.h>
#include <ferry/report/thumbnail.h>
#include <ferry/tasks/heat_maps.h>
#include <ferry/train/validator.h>

namespace ferry {
namespace {

constexpr size_t kHeatMapsInReport = 8;

// With a moving average, the saved weights are not the model's own.
void take_saved_weights(const RunParts& parts, const RunFolder& folder) {
  if (parts.optimizer.ema == 0) return;
  const TensorFile saved = parse_safetensors(folder.directory().read(kLastWeightsFile),
                                             folder.path() / kLastWeightsFile);
  restore(parts.model.state(), saved.tensors);
}

}  // namespace

void validate_again(const RunParts& parts, const Task& task, Observer& observer,
                    const RunFolder& folder, int64_t epochs) {
  const c10::Device device = parts.hardware.device();
  const ComputeStream stream(device);
  take_saved_weights(parts, folder);
  if (task.on_epoch_begin) task.on_epoch_begin(epochs - 1);
  Validator(parts.learner(), task, {device, parts.hardware.precision()}, &observer)
      .run(*parts.val());
}

void add_heat_maps(const RunParts& parts, const RunFolder& folder, report::Findings& findings) try {
  Settings settings = parts.data.settings;
  const ModelEntry& entry = model_entry(settings.model.name);
  const auto worst = std::ranges::find(findings.sections, "worst", &report::Section::id);
  if (worst == findings.sections.end() || parts.data.val_loader == nullptr ||
      !(entry.is_built_in || entry.is_graph))
    return;
  report::Section section{
      "heat-maps", "Heat maps",
      "the worst predictions again. Red and yellow mark what speaks for the model's highest score.",
      "", worst->examples};
  section.examples.resize(std::min(section.examples.size(), kHeatMapsInReport));
  std::vector<int64_t> chosen;
  chosen.reserve(section.examples.size());
  for (const report::Example& example : section.examples) chosen.push_back(example.sample);
  settings.loader.cache = PixelCache::off;
  settings.loader.pin_memory = false;
  settings.loader.prefetch = 0;
  settings.loader.batch_size = static_cast<int>(chosen.size());
  const SampleBatches batches(std::make_shared<Subset>(parts.data.source.val, chosen), settings,
                              Split::validation, parts.hardware);

  const ComputeStream stream(parts.hardware.device());
  take_saved_weights(parts, folder);
  parts.model.set_training(false);
  for (const Batch& batch : batches.source().epoch(0)) {
    const std::vector<std::string> pictures =
        draw_heat_maps({parts.model}, batch, settings.loader, report::kThumbnailSide);
    if (pictures.empty()) return;
    for (size_t row = 0; row < pictures.size(); ++row)
      section.examples[batches.samples().last[row]].pictures = {pictures[row]};
  }
  findings.sections.push_back(std::move(section));
} catch (const std::exception& failure) {
  log::debug(std::string("report     no heat maps: ") + explain(failure).what());
}

}  // namespace ferry
