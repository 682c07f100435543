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

}  // namespace ferry
