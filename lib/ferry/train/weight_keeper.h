#pragma once

#include <c10/core/GradMode.h>

#include <functional>
#include <vector>

#include <ferry/base/error.h>
#include <ferry/tensor/model.h>

namespace ferry {

// Lets callbacks change a model's weights by any means. A CUDA graph holds their addresses, and
// their 16-bit copies follow their versions, while `set_data`, `torch::load` and writes through
// `data()` move the first or skip the second.
class WeightKeeper {
 public:
  explicit WeightKeeper(const Model& model) {
    for (const auto& [name, tensor] : model.state()) {
      if (tensor.defined()) weights_.push_back({name, tensor, tensor.detach()});
    }
  }

  template <class... Parameters, class... Arguments>
  void call(const std::vector<std::function<void(Parameters...)>>& callbacks,
            Arguments&&... arguments) {
    if (callbacks.empty()) return;
    // The model itself may have replaced a buffer.
    for (Weight& weight : weights_) {
      if (weight.has_moved()) weight.home = weight.tensor.detach();
    }
    for (const auto& callback : callbacks) callback(arguments...);
    const c10::NoGradGuard no_grad;
    for (const Weight& weight : weights_) {
      if (weight.has_moved()) weight.move_home();
      weight.tensor.unsafeGetTensorImpl()->bump_version();
    }
  }

 private:
  struct Weight {
    std::string name;
    at::Tensor tensor;
    at::Tensor home;

    bool has_moved() const {
      return tensor.const_data_ptr() != home.const_data_ptr() || tensor.sizes() != home.sizes() ||
             tensor.strides() != home.strides();
    }

    void move_home() const {
      if (tensor.sizes() != home.sizes()) {
        throw Error("a callback changed the shape of " + name,
                    "train the changed model with a new Trainer");
      }
      home.copy_(tensor.clone());
      tensor.set_data(home);
    }
  };

  std::vector<Weight> weights_;
};

}  // namespace ferry
