#include <ferry/optim/layer_options.h>

#include <ferry/tensor/layer_names.h>

namespace ferry {

void check_layer_names(const OptimizerOptions& options, const NamedTensors& parameters) {
  for (const auto& [layer, factor] : options.lr_factors) {
    check_layer_name("optimizer.lr_factors", layer, parameters);
  }
  for (const std::string& layer : options.no_decay) {
    check_layer_name("optimizer.no_decay", layer, parameters);
  }
}

double lr_factor_of(const OptimizerOptions& options, const std::string& parameter) {
  double found = 1;
  // A layer sorts before those inside it, so the longest name comes last.
  for (const auto& [layer, factor] : options.lr_factors) {
    if (is_under_any(parameter, {layer})) found = factor;
  }
  return found;
}

}  // namespace ferry
