// Modules that `ferry.export_model` wrote from Python.
#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/graph/fusion.h>
#include <ferry/graph/program.h>
#include <ferry/models/detail/builtin.h>
#include <ferry/ops/fused.h>
#include <ferry/platform/windows_path.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {

using Role = GraphFile::Role;

GraphFile read_exported(const ModelOptions& options) {
  return read_graph_file(user_path(options.file), options.file);
}

graph::EditableGraph fused_graph(const NodeList& nodes, graph::FusedShare& share) {
  graph::EditableGraph graph(nodes);
  if (fusion_enabled()) share = fuse(graph);
  return graph;
}

class ExportedModule final : public detail::AnyModule {
 public:
  ExportedModule(const GraphFile& file, const std::string& shown)
      : shown_(shown),
        input_(file.input),
        roles_(file.roles),
        evaluation_(fused_graph(file.evaluation, share_), shown),
        training_(fused_graph(file.training, share_), shown) {
    for (const auto& [name, role] : roles_) {
      tensors_[name] = tensor_of(file.tensors.at(name)).requires_grad_(role == Role::parameter);
    }
    if (with_roles(Role::parameter).empty()) {
      throw InputError(shown + " has no parameters to train",
                       "set requires_grad on some, and export it again");
    }
  }

  // Of the training graph.
  graph::FusedShare share() const { return share_; }

  Outputs forward(const Batch& batch) override {
    const at::Tensor& images = batch.inputs;
    const auto [channels, height, width] = input_;
    const bool is_exact = images.dim() == 4 && images.size(2) == height && images.size(3) == width;
    const bool fits = images.dim() == 4 && images.size(2) <= height && images.size(3) <= width;
    if (!(is_training_ ? is_exact : fits) || images.size(1) != channels) throw_wrong_size(images);
    if (is_exact) return detail::first_and_more(run(images));
    // A segmenter validates on whole images, which may be smaller than those that it trains on.
    const at::Tensor scores =
        run(at::constant_pad_nd(images, {0, width - images.size(3), 0, height - images.size(2)}))
            .at(0);
    if (scores.dim() != 4) throw_wrong_size(images);
    return scores.narrow(2, 0, images.size(2)).narrow(3, 0, images.size(3));
  }

  NamedTensors parameters() const override {
    return with_roles(Role::parameter, Role::frozen_parameter);
  }
  NamedTensors buffers() const override { return with_roles(Role::buffer); }

  void set_training(bool on, const detail::NameTest& is_frozen) override {
    is_training_ = on;
    training_.freeze(is_frozen);
  }

 private:
  template <class... Roles>
  NamedTensors with_roles(Roles... wanted) const {
    NamedTensors found;
    for (const auto& [name, role] : roles_) {
      if (((role == wanted) || ...)) found.emplace_back(name, tensors_.at(name));
    }
    return found;
  }

  std::vector<at::Tensor> run(const at::Tensor& images) {
    const at::TensorOptions like = with_roles(Role::parameter).front().second.options();
    // A Model moves only its state. These follow at the first call, before any capture.
    for (const auto& [name, constant] : with_roles(Role::constant)) {
      tensors_[name] = constant.to(like.device(),
                                   constant.is_floating_point() ? like.dtype() : constant.dtype());
    }
    return (is_training_ ? training_ : evaluation_)
        .run(images, tensors_, like.dtype().toScalarType());
  }

  [[noreturn]] void throw_wrong_size(const at::Tensor& images) const {
    throw InputError(
        c10::str(shown_, " was exported for images of ", input_[0], " x ", input_[1], " x ",
                 input_[2], ", and is given ", images.sizes()),
        "leave data.image_size and data.channels at auto, or export it with an example "
        "of this size; a segmenter that is not square needs augment.crop=none");
  }

  const std::string shown_;
  const std::array<int, 3> input_;
  const std::vector<std::pair<std::string, Role>> roles_;
  std::map<std::string, at::Tensor> tensors_;
  graph::FusedShare share_;
  graph::Program evaluation_;
  graph::Program training_;
  bool is_training_ = true;
};

Model load_exported(const ModelOptions& options, const ModelShape& /*shape*/) {
  const GraphFile file = read_exported(options);
  const auto module = std::make_shared<ExportedModule>(file, options.file);
  if (const auto [fused, total] = module->share(); total > 0) {
    log::info(c10::str("fusion     ", fused, " of the model's ", total,
                       " operators run in Ferry's fused layers"));
  }
  Model model(module);
  if (options.channels_last && file.takes_any_layout) model.use_channels_last();
  return model;
}

FixedInput input_of_exported(const ModelOptions& options) {
  const GraphFile file = read_exported(options);
  return {file.input[0], file.input[1], file.input[2], file.mean, file.std};
}

}  // namespace

void add_exported(ModelTable& models) {
  models[kExportedModel] = {.make = load_exported,
                            .is_built_in = false,
                            .is_graph = true,
                            .has_file = true,
                            .input = input_of_exported,
                            .is_recent = true};
}

}  // namespace ferry
