#include <ferry/experiment/layer_rates.h>

#include <cmath>
#include <regex>

#include <ferry/base/error.h>
#include <ferry/models/entry.h>
#include <ferry/optim/layer_options.h>
#include <ferry/tensor/layer_names.h>

namespace ferry {
namespace {

// Returns each parameter's depth. The stem has 0, each block has one more than the block before,
// and all that follows the last block has one more again.
std::vector<int> depths_of(const NamedTensors& parameters, const std::string& blocks) {
  const std::regex pattern(blocks);
  std::vector<int> depths;
  std::string block;
  int depth = 0;
  for (const auto& [name, weight] : parameters) {
    std::smatch match;
    const bool in_block =
        std::regex_search(name, match, pattern, std::regex_constants::match_continuous);
    if (in_block && std::exchange(block, match.str()) != block) ++depth;
    depths.push_back(in_block || depth == 0 ? depth : depth + 1);
  }
  return depths;
}

}  // namespace

std::string head_of(const Model& model) {
  const std::string head = head_weight_of(model.parameters());
  return head.substr(0, head.rfind('.'));
}

OptimizerOptions optimizer_for(const Model& model, const Settings& settings) {
  const ModelEntry& entry = model_entry(settings.model.name);
  const NamedTensors parameters = model.parameters();
  OptimizerOptions options = settings.optimizer;
  check_layer_names(options, parameters);
  options.no_decay.insert(options.no_decay.end(), entry.embeddings.begin(), entry.embeddings.end());
  if (settings.layer_decay == 1 && settings.head_factor == 1) return options;
  if (settings.layer_decay != 1 && entry.blocks.empty()) {
    throw InputError("`optimizer.layer_decay` is not for the model " + settings.model.name,
                     "set it to 1, and give the layers' rates in optimizer.lr_factors");
  }

  const std::vector<int> depths = entry.blocks.empty() ? std::vector<int>(parameters.size())
                                                       : depths_of(parameters, entry.blocks);
  const std::string head = head_of(model);
  // All of a segmenter's decoder is as new as a classifier's last layer.
  const bool has_decoder = entry.kind == ModelKind::segmentation && !entry.blocks.empty();
  for (size_t at = 0; at < parameters.size(); ++at) {
    const std::string& name = parameters[at].first;
    const double factor = lr_factor_of(settings.optimizer, name);
    const int below = depths.back() - depths[at];
    const bool is_new = is_under_any(name, {head}) || (has_decoder && below == 0);
    options.lr_factors[name] =
        factor * (is_new ? settings.head_factor : std::pow(settings.layer_decay, below));
  }
  return options;
}

}  // namespace ferry
