#include <ferry/weights/recognise.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/models/entry.h>
#include <ferry/weights/detail/key_styles.h>

namespace ferry {
namespace {

bool is_model(const std::string& name) { return std::ranges::count(all_model_names(), name) > 0; }

// timm has other names for a ViT that was trained by another recipe, or at another size.
std::string without_recipe(std::string name) {
  if (name.starts_with("deit_")) name.replace(0, 4, "vit");
  if (name.ends_with("_patch16_384")) name.replace(name.size() - 3, 3, "224");
  return name;
}

std::string own_model(const Weights& weights) {
  const ModelCard& card = weights.card;
  if (!card.unsupported.empty()) return {};
  if (card.architecture.empty()) return recognise_model(weights.tensors);
  if (!card.names_family) return without_recipe(card.architecture);
  if (card.architecture == "efficientnet") return "tf_" + recognise_model(weights.tensors);
  const bool is_known = is_one_of(card.architecture,
                                  {"resnet", "convnext", "vit", "dinov2", "dinov2_with_registers"});
  return is_known ? recognise_model(weights.tensors) : "";
}

std::string describe_unknown(const ModelCard& card) {
  if (card.architecture.empty()) return "a model that Ferry does not recognise";
  if (!card.unsupported.empty()) {
    return fmt::format("a {} with {}, which Ferry lacks", card.architecture, card.unsupported);
  }
  if (card.names_family) return fmt::format("a kind of {} that Ferry lacks", card.architecture);
  return fmt::format("a {}, which Ferry lacks", card.architecture);
}

}  // namespace

std::string recognise_model(const RawTensors& tensors) {
  const RawTensors standard = detail::with_standard_names(tensors);
  const auto fits = [&](const auto& mark) {
    const auto found = std::ranges::find_if(standard, [&](const auto& entry) {
      return ("." + entry.first).ends_with("." + mark.first) && !entry.second.shape.empty();
    });
    return (found == standard.end() ? 0 : found->second.shape[0]) == mark.second;
  };
  for (const std::string& name : all_model_names()) {
    const auto& signature = model_entry(name).signature;
    if (!signature.empty() && std::ranges::all_of(signature, fits)) return name;
  }
  return {};
}

std::string model_for(const Weights& weights, bool for_masks) {
  if (is_one_of(weights.card.architecture, {"bert", "distilbert"})) {
    throw InputError(weights.source + " is a model for text", "use bert.yaml");
  }
  std::string name = own_model(weights);
  if (!is_model(name)) {
    throw InputError(
        fmt::format("the weights of {} are those of {}", weights.source,
                    describe_unknown(weights.card)),
        "choose weights of a model in docs/models.md, such as timm/convnext_tiny.fb_in22k; or "
        "export the model from Python, as docs/exported-models.md shows");
  }
  const bool segments = model_kind(name) == ModelKind::segmentation;
  if (segments == for_masks) return name;
  if (for_masks && is_model("unet_" + name)) return "unet_" + name;
  throw InputError(fmt::format("the weights of {} are those of a {}, which is not for this task",
                               weights.source, name),
                   for_masks ? "for a U-Net, choose weights of a ConvNeXt or a ResNet"
                             : "set task=segmentation");
}

}  // namespace ferry
