#include <ferry/tensor/model.h>

#include <c10/core/GradMode.h>

#include <algorithm>
#include <mutex>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/tensor/layer_names.h>

namespace ferry {
namespace {

// Remembers frozen layers by one parameter of each. A module may be wrapped in several Models,
// which have only its tensors in common.
class FrozenLayers {
 public:
  static FrozenLayers& all() {
    static FrozenLayers layers;
    return layers;
  }

  void add(const std::string& layer, const NamedTensors& parameters) {
    const std::lock_guard lock(mutex_);
    std::erase_if(marks_, [](const Mark& mark) { return mark.parameter.expired(); });
    for (const auto& [name, parameter] : parameters) {
      if (!parameter.defined() || !is_under_any(name, {layer})) continue;
      marks_.push_back({WeakTensor(parameter.getIntrusivePtr()), name.substr(layer.size())});
      return;
    }
  }

  // Returns the names that the frozen layers have in the model with these parameters.
  std::vector<std::string> among(const NamedTensors& parameters) {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> layers;
    for (const Mark& mark : marks_) {
      for (const auto& [name, parameter] : parameters) {
        if (mark.parameter._unsafe_get_target() == parameter.unsafeGetTensorImpl() &&
            name.ends_with(mark.name_in_layer)) {
          layers.push_back(name.substr(0, name.size() - mark.name_in_layer.size()));
        }
      }
    }
    return layers;
  }

 private:
  using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

  struct Mark {
    WeakTensor parameter;
    std::string name_in_layer;
  };

  std::mutex mutex_;
  std::vector<Mark> marks_;
};

}  // namespace

bool is_under_any(const std::string& name, const std::vector<std::string>& layers) {
  return std::any_of(layers.begin(), layers.end(), [&](const std::string& layer) {
    return name == layer || name.starts_with(layer + ".");
  });
}

std::string head_weight_of(const NamedTensors& parameters) {
  std::string head;
  for (const auto& [name, weight] : parameters) {
    if (weight.defined() && weight.dim() > 1) head = name;
  }
  return head;
}

void check_layer_name(const std::string& key, const std::string& layer,
                      const NamedTensors& tensors) {
  std::vector<std::string> outermost;
  for (const auto& [name, tensor] : tensors) {
    if (is_under_any(name, {layer})) return;
    if (!is_under_any(name, outermost)) outermost.push_back(name.substr(0, name.find('.')));
  }
  throw InputError(c10::str("`", key, "` names `", layer, "`, which is no layer of the model"),
                   c10::str("its outermost layers are ", join(outermost), "; to name none, set ",
                            shell_quote(key + "=[]")));
}

void detail::throw_cannot_forward(size_t tensors) {
  throw Error(c10::str("the model's `forward` cannot be called with ", tensors,
                       tensors == 1 ? " tensor" : " tensors"),
              "it is given a batch's `inputs` and `more_inputs`; to call it otherwise, give "
              "ferry::Model a function");
}

Outputs detail::first_and_more(std::vector<at::Tensor> tensors) {
  if (tensors.empty()) throw Error("the model returned no tensor");
  Outputs outputs(std::move(tensors.front()));
  tensors.erase(tensors.begin());
  outputs.more = std::move(tensors);
  return outputs;
}

Model::Model(std::shared_ptr<detail::AnyModule> module) : module_(std::move(module)) {
  // A weight with one input channel or one tap lies both ways at once, and says nothing.
  channels_last_ = std::ranges::any_of(parameters(), [](const auto& entry) {
    const at::Tensor& weight = entry.second;
    return weight.defined() && weight.dim() == 4 && !weight.is_contiguous() &&
           weight.is_contiguous(at::MemoryFormat::ChannelsLast);
  });
}

Outputs Model::forward(const Batch& batch) const {
  const at::Tensor& inputs = batch.inputs;
  if (channels_last_ || !inputs.defined() || inputs.dim() != 4) return module_->forward(batch);
  Batch plain = batch;
  // A grey image is contiguous already, but a convolution goes by its strides.
  if (inputs.suggest_memory_format() != at::MemoryFormat::Contiguous) {
    plain.inputs = inputs.clone(at::MemoryFormat::Contiguous);
  }
  return module_->forward(plain);
}

void Model::set_training(bool on) const {
  const std::vector<std::string> frozen = FrozenLayers::all().among(parameters());
  detail::NameTest is_frozen;
  if (!frozen.empty()) {
    is_frozen = [&](const std::string& name) { return is_under_any(name, frozen); };
  }
  module_->set_training(on, is_frozen);
}

void Model::freeze(const std::vector<std::string>& layers) {
  const NamedTensors weights = parameters();
  for (const std::string& layer : layers) check_layer_name("model.freeze", layer, weights);
  for (const std::string& layer : layers) FrozenLayers::all().add(layer, weights);
  for (const auto& [name, weight] : weights) {
    if (weight.defined() && is_under_any(name, layers)) weight.set_requires_grad(false);
  }
}

NamedTensors Model::state() const {
  NamedTensors tensors = parameters();
  for (auto& buffer : buffers()) tensors.push_back(std::move(buffer));
  return tensors;
}

void Model::to(at::Device device, at::ScalarType dtype) const {
  const c10::NoGradGuard no_grad;
  module_->will_move_to(device);
  for (const auto& [name, tensor] : state()) {
    if (!tensor.defined()) continue;
    const at::Tensor moved =
        tensor.to(device, tensor.is_floating_point() ? dtype : tensor.scalar_type());
    if (!moved.is_same(tensor)) tensor.set_data(moved);
  }
}

void Model::use_channels_last() {
  const c10::NoGradGuard no_grad;
  for (const auto& [name, tensor] : state()) {
    if (tensor.defined() && tensor.dim() == 4) {
      tensor.set_data(tensor.detach().contiguous(at::MemoryFormat::ChannelsLast));
    }
  }
  channels_last_ = true;
}

}  // namespace ferry
