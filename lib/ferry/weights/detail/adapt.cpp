#include <ferry/weights/detail/adapt.h>

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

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

// Returns the rows and columns that `count` patches make, or nothing.
std::optional<std::array<int64_t, 2>> grid_of(int64_t count, int64_t patch,
                                              std::optional<Size> size) {
  if (count < 1) return std::nullopt;
  if (size && (size->height / patch) * (size->width / patch) == count) {
    return std::array{size->height / patch, size->width / patch};
  }
  const int64_t side = std::llround(std::sqrt(count));
  return side * side == count ? std::optional(std::array{side, side}) : std::nullopt;
}

}  // namespace

void adapt_positions(RawTensors& saved, const std::vector<WantedTensor>& wanted,
                     std::optional<Size> from, std::optional<Size> to) {
  const auto shape_of = [&](const char* name) {
    const auto found = std::ranges::find(wanted, name, &WantedTensor::name);
    return found == wanted.end() ? std::vector<int64_t>() : found->shape;
  };
  const auto find_saved = [&](const std::string& name) {
    return std::ranges::find_if(saved, [&](const auto& entry) {
      return ("." + entry.first).ends_with("." + name) && entry.second.shape.size() == 3;
    });
  };
  const std::vector<int64_t> target = shape_of("pos_embed");
  const std::vector<int64_t> filters = shape_of("patch_embed.proj.weight");
  const auto positions = find_saved("pos_embed");
  const auto class_token = find_saved("cls_token");
  if (target.size() != 3 || filters.size() != 4 || positions == saved.end() ||
      class_token == saved.end() || positions->second.shape[0] != 1 ||
      positions->second.shape[2] != target[2] ||
      class_token->second.shape != shape_of("cls_token")) {
    return;
  }
  const auto replace = [](RawTensors::iterator entry, const at::Tensor& tensor) {
    entry->second = snapshot({{"", tensor}}).at("");
  };
  at::Tensor table = tensor_of(positions->second).to(at::kFloat);
  // With registers, timm folds the class token's position into the token, and others do not.
  const int64_t extra = shape_of("reg_token").empty() ? 1 : 0;
  if (extra == 0 && !grid_of(table.size(1), filters[2], from) &&
      grid_of(table.size(1) - 1, filters[2], from)) {
    replace(class_token, tensor_of(class_token->second).add(table.narrow(1, 0, 1)));
    table = table.slice(1, 1);
    replace(positions, table);
  }
  const auto before = grid_of(table.size(1) - extra, filters[2], from);
  const auto after = grid_of(target[1] - extra, filters[2], to);
  if (!before || !after || before == after) return;
  const at::Tensor image = table.slice(1, extra).transpose(1, 2).unflatten(2, *before);
  const at::Tensor resized = at::_upsample_bicubic2d_aa(image, *after, /*align_corners=*/false);
  replace(positions, at::cat({table.narrow(1, 0, extra), resized.flatten(2).transpose(1, 2)}, 1));
  log::info(fmt::format("weights    positions are resampled from {} x {} patches to {} x {}",
                        (*before)[0], (*before)[1], (*after)[0], (*after)[1]));
}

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
