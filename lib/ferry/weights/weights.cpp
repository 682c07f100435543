#include <ferry/weights/weights.h>

#include <algorithm>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/formats/checksum.h>
#include <ferry/formats/pth.h>
#include <ferry/image/filter.h>
#include <ferry/models/entry.h>
#include <ferry/net/hub.h>
#include <ferry/platform/windows_path.h>
#include <ferry/report/json.h>
#include <ferry/tensor/layer_names.h>
#include <ferry/tensor/state.h>
#include <ferry/weights/detail/adapt.h>
#include <ferry/weights/detail/key_styles.h>
#include <ferry/weights/detail/text_names.h>
#include <ferry/weights/detail/weight_match.h>
#include <ferry/weights/recognise.h>
#include <ferry/weights/saving.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

fs::path weights_in_folder(const fs::path& folder) {
  for (const char* name : detail::kWeightFiles) {
    if (is_there(folder / name)) return folder / name;
  }
  throw InputError(folder.string() + " is a folder with no model.safetensors",
                   "name the file of weights itself");
}

RawTensors read_weights(const fs::path& file) {
  std::string content = read_file(file);
  if (content.starts_with("version https://git-lfs")) {
    throw InputError(file.string() + " is only a Git LFS pointer", "run `git lfs pull` beside it");
  }
  if (trim(content).starts_with("<!") || content.starts_with("<html")) {
    throw InputError(file.string() + " is a web page", "download the file that it links to");
  }
  if (file.extension() == ".onnx") {
    throw InputError("cannot train on from the ONNX file " + file.string(),
                     "name the .safetensors or .pth file that it was exported from");
  }
  if (!looks_like_pth(content)) return parse_safetensors(std::move(content), file).tensors;
  TensorFile saved = parse_pth(std::move(content), file);
  if (saved.metadata.contains("entry")) {
    log::info("weights    taking `" + saved.metadata["entry"] + "` from " + file.string());
  }
  return std::move(saved.tensors);
}

// The shape of the convolution that reads the image; empty if none does.
std::vector<int64_t> first_convolution(const RawTensors& tensors) {
  std::map<int64_t, std::vector<int64_t>> by_channels;
  std::set<int64_t> widths;
  for (const auto& [name, tensor] : tensors) {
    const std::vector<int64_t>& shape = tensor.shape;
    if (shape.size() != 4 || (shape[2] == 1 && shape[1] != 1 && shape[1] != 3)) continue;
    by_channels.emplace(shape[1], shape);
    widths.insert(shape[0]);
  }
  if (by_channels.contains(3)) return by_channels[3];
  for (const auto& [channels, shape] : by_channels) {
    if (channels > 1 && channels <= kMaxChannels && !widths.contains(channels)) return shape;
  }
  // Grey comes last, since depthwise convolutions also have one input channel.
  return by_channels[1];
}

// A file of any other name may lie beside a description of something else.
void describe(Weights& weights, const fs::path& file, const ModelEntry& model) {
  if (model.reads_text)
    weights.text_model =
        std::make_shared<TextModel>(read_text_model_files(file.parent_path()), weights.source);
  if (!weights.from_run && std::ranges::count(detail::kWeightFiles, file.filename()) == 0) return;
  if (model.is_recent && !model.reads_text) weights.card = read_card(file.parent_path());
  const std::string licence = read_licence(file.parent_path());
  if (!licence.empty()) log::info("licence    " + licence + ", as the weights' model card says");
}

// Returns them if they suit that many channels.
std::optional<std::vector<double>> for_channels(const std::vector<double>& values, int channels) {
  if (values.size() != 1 && std::ssize(values) != channels) return std::nullopt;
  return values;
}

std::vector<const char*> files_needed_by(const ModelEntry& model) {
  if (!model.is_recent) return {};
  if (!model.reads_text)
    return {detail::kDescriptionFiles.begin(), detail::kDescriptionFiles.end()};
  std::vector names(kTextModelFiles.begin(), kTextModelFiles.end());
  names.push_back(detail::kModelReadme);
  return names;
}

}  // namespace

Weights open_weights(const std::string& source, const std::string& model) {
  const ModelEntry entry = model.empty() ? ModelEntry() : model_entry(model);
  const fs::path path = user_path(source);
  // Under a folder that exists, it is a mistyped path, which is not for the hub to see.
  if (detail::is_hub_id(source) && !is_there(path) && !is_there(path.parent_path())) {
    const fs::path file = detail::fetch_from_hub(source, files_needed_by(entry));
    Weights weights{source, read_weights(file)};
    describe(weights, file, entry);
    return weights;
  }
  if (!is_there(path)) {
    throw InputError("there are no weights at " + path.string(),
                     "give a .safetensors or .pth file, or a Hugging Face id such as "
                     "timm/resnet18.a1_in1k");
  }
  const fs::path file = fs::absolute(fs::is_directory(path) ? weights_in_folder(path) : path);
  Weights weights{file.lexically_normal(), read_weights(file),
                  is_there(file.parent_path() / "metrics.jsonl")};
  const fs::path summary = file.parent_path() / "summary.json";
  if (weights.from_run && is_there(summary)) weights.classes = report::read_classes(summary);
  describe(weights, file, entry);
  return weights;
}

void fit_to_weights(const Weights& weights, LoaderOptions& loader, ModelOptions& model) {
  const std::vector<int64_t> first = first_convolution(weights.tensors);
  if (first.empty()) return;
  if (!loader.channels) loader.channels = static_cast<int>(first[1]);
  if (model.stem == Stem::automatic) {
    const bool has_small_stem = model_entry(model.name).has_small_stem;
    model.stem = has_small_stem && first[2] == 3 ? Stem::small : Stem::standard;
  }
  if (!loader.mean) loader.mean = for_channels(weights.card.mean, *loader.channels);
  if (!loader.std) loader.std = for_channels(weights.card.std, *loader.channels);
  if (loader.channels == 3 && !weights.from_run) {
    if (const std::optional<double> usual = model_entry(model.name).usual_normalization) {
      if (!loader.mean) loader.mean = std::vector{*usual};
      if (!loader.std) loader.std = std::vector{*usual};
    }
    if (!loader.mean) loader.mean = std::vector{0.485, 0.456, 0.406};
    if (!loader.std) loader.std = std::vector{0.229, 0.224, 0.225};
  }
}

void load_weights(const Model& model, const Weights& weights,
                  const std::vector<std::string>& classes, std::optional<Size> size) {
  NamedTensors targets = model.state();
  std::erase_if(targets, [](const auto& entry) { return !entry.second.defined(); });
  std::vector<detail::WantedTensor> wanted;
  for (const auto& [name, tensor] : targets) wanted.push_back({name, tensor.sizes().vec()});
  const std::string head = head_weight_of(model.parameters());
  if (head.empty()) throw InputError("the model has no layer to load " + weights.source + " into");

  RawTensors offered = weights.text_model ? detail::for_text_classifier(weights.tensors, targets)
                                          : with_standard_names(weights.tensors, wanted);
  adapt_positions(offered, wanted, weights.card.size, size);
  detail::WeightMatch match =
      match_weights(wanted, head, offered, weights.source, recognise_model(offered));
  for (const auto& [name, target] : targets) {
    if (!target.is_floating_point() || !match.tensors.contains(name)) continue;
    const at::Tensor saved = tensor_of(match.tensors.at(name));
    if (!saved.is_floating_point() || saved.isnan().any().item<bool>()) {
      throw InputError(name + " in " + weights.source + " is quantised, or holds NaN",
                       "use floating-point weights from a run that did not diverge");
    }
  }
  adapt_shapes(match, targets);
  adapt_head(match, targets, head, weights.classes, classes);
  std::erase_if(targets, [&](const auto& entry) { return !match.tensors.contains(entry.first); });
  restore(targets, match.tensors);

  std::string line = "weights    " + weights.source;
  if (!match.new_parts.empty()) line += "; trained afresh: " + join(match.new_parts);
  if (!match.unused_parts.empty()) line += "; not used: " + join(match.unused_parts);
  log::info(line);
}

void load_weights(const Model& model, const std::string& source) {
  load_weights(model, open_weights(source));
}

void save_state(const NamedTensors& state, const fs::path& file) {
  write_safetensors(file, with_checksum(snapshot(state)));
}

void load_state(const NamedTensors& state, const fs::path& file) {
  const TensorFile saved = read_safetensors(file);
  try {
    restore(state, saved.tensors);
  } catch (const InputError& misfit) {
    throw InputError("cannot load " + file.string() + ": " + misfit.what(), misfit.hint());
  }
}

}  // namespace ferry
