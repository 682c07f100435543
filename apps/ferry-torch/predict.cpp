#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>

#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/deploy/image_files.h>
#include <ferry/experiment/hardware.h>
#include <ferry/loader/loader.h>
#include <ferry/platform/windows_path.h>
#include <ferry/report/prediction_table.h>
#include <ferry/tensor/autocast.h>
#include <ferry/train/precision.h>

#include "trained_run.h"

namespace ferry::cli {
namespace {
namespace fs = std::filesystem;

// Starts with a key's letters, and is no file.
bool is_override(const std::string& word) {
  const size_t end = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz_.");
  std::error_code ignored;
  return end > 0 && end != word.npos && word[end] == '=' && !fs::exists(word, ignored);
}

int64_t classify(const Model& model, Loader& loader, const Dataset& images, at::ScalarType dtype,
                 report::PredictionTable& table) {
  const c10::NoGradGuard no_grad;
  const ComputeStream stream(loader.device());
  model.to(loader.device());
  const Autocast autocast(loader.device().type(), dtype);
  int64_t done = 0;
  for (const Batch& batch : loader.epoch(0)) {
    throw_if_stopped();
    const at::Tensor probabilities =
        model.forward(batch.inputs).softmax(1, at::kFloat).cpu().contiguous();
    const auto classes = static_cast<size_t>(probabilities.size(1));
    const float* row = probabilities.const_data_ptr<float>();
    for (const uint32_t sample : loader.last_samples()) {
      table.add(images.name(sample), {row, classes});
      row += classes;
    }
    done += batch.size();
    log::status(fmt::format("{} of {} images", human_count(done), human_count(images.size())));
  }
  log::status("");
  return done;
}

int predict(Arguments& arguments) {
  RunChoice choice(arguments);
  std::vector<std::string> words;
  std::string out;
  arguments.list("paths", words, "Images or folders of them; also key=value, such as device=cpu");
  arguments.required("--out", out, "The folder to write predictions.csv into");
  arguments.parse();
  std::vector<std::string> overrides;
  std::vector<fs::path> paths;
  for (const std::string& word : words) {
    if (is_override(word)) {
      overrides.push_back(word);
    } else {
      paths.push_back(user_path(word));
    }
  }

  // Each unreadable file gets a row that says why.
  if (!sets_key(overrides, "data.max_unreadable")) overrides.emplace_back("data.max_unreadable=1");
  TrainedRun run(choice, overrides);
  stop_on_signals();
  const std::shared_ptr<const Dataset> images = open_image_files(paths);
  const fs::path file = user_path(out) / "predictions.csv";
  report::PredictionTable table(file, run.classes);
  Hardware hardware(run.settings);
  const at::ScalarType dtype = dtype_of(run.settings.train.precision);
  Loader loader(images, run.settings.loader, Split::validation, hardware.device(), dtype);
  const Model model = run.load_model();
  hardware.wait_until_ready();

  const int64_t classified = classify(model, loader, *images, dtype, table);
  const std::vector<SkippedFile> skipped = loader.skipped_files();
  for (const SkippedFile& image : skipped) table.add_failure(image.name, image.reason);
  table.publish();
  fmt::print("classified {} of {} images; results are in {}\n", human_count(classified),
             human_count(images->size()), file.string());
  return 0;
}

const Command command("predict", "Classify images with a run's model", predict);

}  // namespace
}  // namespace ferry::cli
