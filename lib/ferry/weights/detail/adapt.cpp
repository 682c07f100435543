#include <ferry/weights/detail/adapt.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/log.h>
#include <ferry/tensor/state.h>

namespace ferry::detail {
namespace {

void store(WeightMatch& match, const std::string& name, const at::Tensor& tensor) {
  match.tensors[name] = snapshot({{name, tensor}}).at(name);
}

// As timm does it, so that a grey image gives about the same activations as before.
at::Tensor with_channels(const at::Tensor& weight, int64_t channels) {
  const int64_t saved = weight.size(1);
  log::info(
      fmt::format("weights    the first layer is adapted from {} to {} channels", saved, channels));
  if (channels == 1) return weight.sum(1, /*keepdim=*/true);
  return weight.repeat({1, (channels + saved - 1) / saved, 1, 1})
      .narrow(1, 0, channels)
      .mul(static_cast<double>(saved) / static_cast<double>(channels));
}

}  // namespace

void adapt_shapes(WeightMatch& match, const NamedTensors& targets) {
  for (const auto& [name, target] : targets) {
    const auto found = match.tensors.find(name);
    if (found == match.tensors.end() || target.sizes() == found->second.shape) continue;
    store(match, name, with_channels(tensor_of(found->second).to(at::kFloat), target.size(1)));
  }
}

void adapt_head(WeightMatch& match, const NamedTensors& targets, const std::string& head,
                const std::vector<std::string>& saved_classes,
                const std::vector<std::string>& classes) {
  if (saved_classes.empty() || classes.empty() || saved_classes == classes) return;
  const std::string layer = head.substr(0, head.rfind('.'));
  std::map<std::string, int64_t> saved_rows;
  for (const std::string& name : saved_classes) saved_rows.emplace(name, saved_rows.size());
  int64_t kept = -1;
  for (const auto& [name, target] : targets) {
    const RawTensors& source = match.tensors.contains(name) ? match.tensors : match.other_head;
    if (!name.starts_with(layer + ".") || !source.contains(name)) continue;
    const at::Tensor saved = tensor_of(source.at(name));
    // The outputs of a custom task need not be its classes.
    if (saved.dim() == 0 || saved.size(0) != std::ssize(saved_rows) ||
        target.size(0) != std::ssize(classes))
      continue;
    const at::Tensor rows = target.detach().clone();
    kept = 0;
    for (int64_t row = 0; row < rows.size(0); ++row) {
      const auto found = saved_rows.find(classes[row]);
      if (found == saved_rows.end()) continue;
      rows[row].copy_(saved[found->second]);
      ++kept;
    }
    store(match, name, rows);
  }
  if (kept < 0) return;
  std::erase(match.new_parts, layer);
  if (kept == std::ssize(classes)) return;
  match.new_parts.push_back(kept == 0 ? layer
                                      : fmt::format("{}, apart from the {} class{} that it knew",
                                                    layer, kept, kept == 1 ? "" : "es"));
}

}  // namespace ferry::detail
