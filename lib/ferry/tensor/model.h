#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace ferry {

using NamedTensors = std::vector<std::pair<std::string, at::Tensor>>;

// Whether `name` is one of `layers`, or lies inside one: "fc.bias" is under "fc", not under "f".
bool is_under_any(const std::string& name, const std::vector<std::string>& layers);

// Throws an InputError about the option `key` unless some tensor lies under `layer`.
void check_layer_name(const std::string& key, const std::string& layer,
                      const NamedTensors& tensors);

/// A handle to any `torch::nn` module whose `forward` takes one tensor and returns one. It spares
/// the rest of the library the `torch::nn` headers.
class Model {
 public:
  template <class Module>
  Model(const std::shared_ptr<Module>& module)
      : forward_([module](const at::Tensor& inputs) { return module->forward(inputs); }),
        parameters_([module] { return module->named_parameters().pairs(); }),
        buffers_([module] { return module->named_buffers().pairs(); }),
        set_training_([module](bool on, const std::vector<std::string>& frozen) {
          module->train(on);
          if (frozen.empty()) return;
          for (const auto& part : module->named_modules("", false)) {
            if (is_under_any(part.key(), frozen)) part.value()->train(false);
          }
        }) {}

  at::Tensor forward(const at::Tensor& inputs) const { return forward_(inputs); }
  NamedTensors parameters() const { return parameters_(); }
  NamedTensors buffers() const { return buffers_(); }
  void set_training(bool on) const { set_training_(on, frozen_); }

  /// Parameters and buffers, under the names of PyTorch's `state_dict()`.
  NamedTensors state() const;

  /// Stops the layers under these names from learning; their BatchNorm statistics stay too.
  /// A name that the model lacks is an InputError.
  void freeze(const std::vector<std::string>& layers);

  /// Moves the tensors in place, floating ones to `dtype`, and 4-D ones to channels-last.
  void to(at::Device device, at::ScalarType dtype = at::kFloat) const;

 private:
  std::function<at::Tensor(const at::Tensor&)> forward_;
  std::function<NamedTensors()> parameters_;
  std::function<NamedTensors()> buffers_;
  std::function<void(bool, const std::vector<std::string>&)> set_training_;
  std::vector<std::string> frozen_;
};

}  // namespace ferry
