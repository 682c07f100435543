#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include <ferry/evaluate/trained_model.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/loader/host/output_size.h>
#include <ferry/models/bert_onnx.h>
#include <ferry/models/entry.h>

namespace ferry {
namespace fs = std::filesystem;
namespace {
using Json = nlohmann::ordered_json;

// Exporting runs the model on three images of that size.
constexpr int kLargestSide = 2048;

// Lists validation's steps, in order. `resize` and `crop` are as torchvision's Resize and
// CenterCrop take them.
Json preprocessing_of(const LoaderOptions& options) {
  const auto per_channel = [&](std::vector<double> values) {
    values.resize(*options.channels, values.front());
    return values;
  };
  const bool has_bands = !options.bands.empty() || (options.channels != 1 && options.channels != 3);
  Json steps{{"exif_transpose", true},
             {"intensity_range", *options.intensity_range},
             {"mode", has_bands               ? "bands"
                      : options.channels == 1 ? "L"
                                              : "RGB"},
             {"resize", nullptr},
             {"interpolation", "bilinear"},
             {"antialias", true},
             {"crop", nullptr},
             {"divide_by", 255},
             {"mean", per_channel(*options.mean)},
             {"std", per_channel(*options.std)},
             {"layout", "NCHW"}};
  const DecodeOptions decoding = decoding_of(options);
  if (decoding.background) steps["background"] = *decoding.background;
  if (!options.bands.empty()) steps["bands"] = options.bands;
  if (!options.band_low.empty()) steps["intensity_range"] = decoding.ranges;
  if (options.augment.crop == Crop::scaled) return steps;
  const auto [width, height] = output_size(options);
  const auto before_crop = [&](int side) { return std::lround(side / *options.center_crop); };
  steps["crop"] = width == height ? Json(height) : Json{height, width};
  if (options.augment.crop == Crop::none) {
    steps["resize"] = {height, width};
  } else if (options.augment.crop == Crop::letterbox) {
    steps["resize"] = {{"letterbox", Json{height, width}}};
  } else if (width == height) {
    steps["resize"] = before_crop(height);
  } else {
    steps["resize"] = {{"cover", Json{before_crop(height), before_crop(width)}}};
  }
  return steps;
}

Json tokenizing_of(const Settings& settings) {
  const WordPiece& tokenizer = *settings.text_model->tokenizer;
  return {{"tokenizer", "WordPiece"},
          {"do_lower_case", tokenizer.cleaning().lowercase},
          {"strip_accents", tokenizer.cleaning().strip_accents},
          {"tokenize_chinese_chars", tokenizer.cleaning().split_chinese},
          {"max_tokens", settings.max_tokens},
          {"texts", settings.source.text_columns.size()}};
}

}  // namespace

ModelShape TrainedModel::export_onnx(const fs::path& file, Size size) const {
  if (const ModelEntry& entry = model_entry(settings_.model.name);
      entry.has_file && !entry.is_graph) {
    throw InputError("a TorchScript model is exported from Python",
                     "load " + weights_.string() +
                         " into it with safetensors.torch.load_file, and call torch.onnx.export");
  }
  require_samples_and_known_outputs("export");
  require_one_run("export");
  if (size != Size() && settings_.loader.augment.crop != Crop::scaled) {
    throw InputError("--height and --width are for a model that takes images at their own size",
                     "for another size, give data.image_size");
  }
  if (std::min(size.height, size.width) < 0 || std::max(size.height, size.width) > kLargestSide) {
    throw InputError(c10::str("--height and --width go from 1 to ", kLargestSide),
                     "take a larger image in tiles");
  }
  // A slip of the shell's completion must not replace the weights.
  std::error_code ignored;
  if (fs::exists(file, ignored) && file.extension() != ".onnx") {
    throw InputError(file.string() + " exists, and is no .onnx file to replace",
                     "name a file such as model.onnx");
  }
  keep_outside_inputs({"the ONNX file", file, "give --onnx another path"});
  fs::create_directories(file.parent_path(), ignored);

  const ResolvedSettings settings = resolve_without_data(settings_, classes_);
  const Loaded loaded = load(settings);
  const Json steps =
      settings.text_model ? tokenizing_of(settings) : preprocessing_of(settings.loader);
  // Format 2 adds texts, bands, and the resizes that torchvision has no argument for.
  const bool is_format_2 = settings.text_model || steps["resize"].is_object() ||
                           steps["mode"] == "bands" || !settings.loader.band_low.empty();
  std::map<std::string, std::string> metadata{{"ferry_format", is_format_2 ? "2" : "1"},
                                              {"model", settings.model.name},
                                              {"task", settings.task},
                                              {"classes", Json(classes_).dump()},
                                              {"preprocessing", steps.dump()}};
  const TaskType& type = settings.task_type();
  for (const auto& [name, values] : type.metadata(loaded.setup))
    metadata[name] = Json(values).dump();
  ModelShape shape = settings.shape;
  if (settings.text_model) {
    detail::export_graph(graph_of_bert(settings.text_model->config, loaded.model.state()), file,
                         metadata, type.graph_output(loaded.setup));
    return shape;
  }
  if (size.height != 0) shape.height = size.height;
  if (size.width != 0) shape.width = size.width;
  detail::export_graph(loaded.model, {shape.channels, shape.height, shape.width}, file, metadata,
                       type.graph_output(loaded.setup));
  return shape;
}

}  // namespace ferry
