// What the shipped models share.
#pragma once

#include <ferry/models/layers.h>

namespace ferry {

// Adds the 1 x 1 convolution that gives each pixel its class scores.
inline std::shared_ptr<Conv> add_scoring_layer(torch::nn::Module& owner, const std::string& name,
                                               int64_t in, int64_t classes) {
  // With few classes, fan-out would start from wildly confident scores.
  const ConvOptions options{
      .in = in, .out = classes, .kernel = 1, .bias = true, .init = ConvInit::uniform};
  return owner.register_module(name, std::make_shared<Conv>(options));
}

// Adds a child that only gives its own children a prefix, as a `Sequential` does.
inline torch::nn::Module& add_group(torch::nn::Module& owner, const std::string& name) {
  return *owner.register_module(name, std::make_shared<torch::nn::Module>());
}

// Returns the nearest multiple of 8 that loses no more than a tenth.
inline int64_t rounded_width(double exact) {
  const int64_t rounded = static_cast<int64_t>(exact + 4) / 8 * 8;
  return static_cast<double>(rounded) < 0.9 * exact ? rounded + 8 : rounded;
}

// Adds one of the two layers of squeeze-and-excitation.
inline std::shared_ptr<Conv> add_gate_layer(torch::nn::Module& owner, const std::string& name,
                                            int64_t in, int64_t out) {
  const ConvOptions options{.in = in, .out = out, .kernel = 1, .bias = true};
  return owner.register_module(name, std::make_shared<Conv>(options));
}

}  // namespace ferry
