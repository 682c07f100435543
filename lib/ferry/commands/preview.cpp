#include <ferry/loader/host/preview.h>

#include <fmt/core.h>

#include <ferry/base/error.h>
#include <ferry/base/escape.h>
#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/output.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/commands/commands.h>
#include <ferry/experiment/data_guard.h>
#include <ferry/experiment/run_data.h>
#include <ferry/image/encode.h>
#include <ferry/models/entry.h>
#include <ferry/platform/windows_path.h>
#include <ferry/weights/weights.h>

namespace ferry::cli {
namespace {
namespace fs = std::filesystem;

constexpr int kMaxCount = 1024;

std::string describe_target(const Dataset& dataset, uint32_t index,
                            const std::vector<std::string>& names) {
  if (dataset.has_masks()) return dataset.mask_name(index);
  if (dataset.target_size() == 0) return names[dataset.label(index)];
  std::vector<float> values(dataset.target_size());
  dataset.read_target(index, values);
  std::vector<std::string> parts(values.size());
  for (size_t at = 0; at < values.size(); ++at)
    parts[at] = fmt::format("{}={}", names[at], values[at]);
  return join(parts);
}

}  // namespace

int preview(Arguments& arguments) {
  std::string file = "resnet18.yaml";
  std::vector<std::string> overrides;
  std::string out = "preview.png";
  int count = 32;
  bool val = false;
  arguments.optional("--config", file, "A YAML file, or a shipped config (resnet18.yaml)");
  arguments.list("overrides", overrides, "key=value, such as augment.rotate=15");
  arguments.optional("--out", out, "The PNG to write (preview.png)");
  arguments.optional("--count", count, "How many samples (32)");
  arguments.flag("--val", val, "Draw validation samples instead");
  arguments.parse();
  if (count < 1 || count > kMaxCount) {
    throw InputError(fmt::format("--count must be from 1 to {}", kMaxCount));
  }

  Settings asked = read_settings(Config::load(user_path(file), overrides));
  const fs::path picture = user_path(out);
  if (ascii_lower(picture.extension().string()) != ".png") {
    throw InputError(fmt::format("--out {} does not end in .png", picture.string()));
  }
  const Destination output("the preview", picture, "give --out a path outside the dataset");
  keep_outside_root(output, asked.source.root);
  stop_on_signals();
  // A few files are not worth copying the dataset for.
  asked.source.stage = Stage::off;
  asked.loader.batch_size = count;
  const Source source = open_images(asked);
  // Their card may decide the size and the crop.
  std::optional<Weights> weights;
  if (!asked.weights.empty() && model_entry(asked.model.name).is_recent) {
    weights = open_weights(asked.weights, asked.model.name);
  }
  const ResolvedSettings settings = resolve(asked, source, weights ? &*weights : nullptr);
  keep_outside_samples(output, source);
  const auto dataset = val ? source.val : source.train;
  if (!dataset) throw InputError("this data has no validation split", "set data.val_fraction=0.1");
  log::info("images     " + describe(settings.loader));
  if (dataset->has_masks()) log::info("masks      " + describe(settings.loader.masks));

  const Preview drawn =
      draw_preview(dataset, settings.loader, val ? Split::validation : Split::training);
  fs::create_directories(fs::absolute(picture).parent_path());
  write_atomically(picture, encode_png(drawn.picture.view()));
  for (size_t cell = 0; cell < drawn.samples.size(); ++cell) {
    const uint32_t index = drawn.samples[cell];
    const std::string label = describe_target(*dataset, index, settings.classes);
    print_text(fmt::format("{},{}\t{}\t{}\n", cell / drawn.columns + 1, cell % drawn.columns + 1,
                           printable(label), printable(dataset->name(index))));
  }
  log::info("wrote " + picture.string());
  return 0;
}

}  // namespace ferry::cli
