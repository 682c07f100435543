// Modules that were written in Python.
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/interpreter.h>
#include <torch/csrc/jit/serialization/import.h>

#include <algorithm>
#include <sstream>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/formats/script_archive.h>
#include <ferry/models/detail/builtin.h>
#include <ferry/platform/windows_path.h>

namespace ferry {
namespace {
namespace jit = torch::jit;

constexpr const char* kScriptIt = "save the model with torch.jit.script(model).save(FILE)";

// The interpreter's errors start with a traceback, and end with the cause.
std::string cause_of(const std::exception& failure) {
  std::string_view text = failure.what();
  text = trim(text.substr(0, text.find("\nException raised from")));
  const size_t traceback_end = text.rfind("<--- HERE\n");
  if (traceback_end == text.npos) return std::string(trim(split(text, '\n').front()));
  const size_t cause = text.find("Error: ", traceback_end);
  const size_t line = text.rfind('\n', cause);
  return std::string(split(text.substr(line + 1), '\n').front());
}

jit::Module read_module(const std::string& file) {
  const std::filesystem::path path = user_path(file);
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    throw InputError("there is no TorchScript file at " + path.string(),
                     "set model.file to where it is");
  }
  std::string content = read_file(path);
  check_script_archive(content, file);
  std::istringstream stream(std::move(content));
  try {
    return jit::load(stream, at::Device(at::kCPU));
  } catch (const std::exception& failure) {
    throw InputError("cannot load " + file + ": " + cause_of(failure),
                     "script it with the PyTorch release that Ferry was built on, or an older one, "
                     "and without operators from extensions such as torchvision.ops");
  }
}

// Tracing leaves no mark in the file, but shows in the operators.
struct TraceSigns {
  bool reads_mode = false;
  bool has_mode = false;
  bool has_lowered_convolution = false;

  void look_at(const jit::Block& block) {
    for (const jit::Node* node : block.nodes()) {
      const std::string_view kind = node->kind().toQualString();
      reads_mode |= kind == "prim::GetAttr" && node->s(c10::attr::name) == "training";
      has_mode |= kind == "aten::batch_norm" || kind.find("dropout") != kind.npos;
      has_lowered_convolution |= kind == "aten::_convolution";
      for (const jit::Block* inner : node->blocks()) look_at(*inner);
    }
  }

  bool is_traced() const { return !reads_mode && (has_mode || has_lowered_convolution); }
};

// A dict, as torchvision's segmenters return, keeps its order.
void flatten_into(std::vector<at::Tensor>& tensors, const c10::IValue& value) {
  if (value.isTensor()) {
    tensors.push_back(value.toTensor());
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) flatten_into(tensors, item);
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) flatten_into(tensors, item);
  } else if (value.isGenericDict()) {
    for (const auto& item : value.toGenericDict()) flatten_into(tensors, item.value());
  }
}

// It interprets the graph as it was saved. libtorch's executor would rewrite it after a few
// calls, so that a resumed run differed from an unbroken one, and compile kernels in mid-capture.
class ScriptedModule final : public detail::AnyModule {
 public:
  explicit ScriptedModule(const std::string& file) : file_(file), module_(read_module(file)) {
    const std::optional<jit::Method> method = module_.find_method("forward");
    if (!method) throw InputError(file + " has no `forward`", kScriptIt);
    if (parameters().empty()) {
      throw InputError(file + " has no parameters to train",
                       std::string(kScriptIt) + ", and do not freeze or optimise it for inference");
    }
    schema_ = &method->function().getSchema();
    const std::shared_ptr<jit::Graph> graph = method->graph()->copy();
    jit::Inline(*graph);
    TraceSigns signs;
    signs.look_at(*graph->block());
    if (signs.is_traced()) {
      throw InputError(file + " was traced, which fixes dropout and BatchNorm in one mode",
                       std::string(kScriptIt) + ", not with torch.jit.trace");
    }
    code_ = jit::Code(graph, "forward");
  }

  Outputs forward(const Batch& batch) override {
    jit::Stack stack{module_._ivalue(), batch.inputs};
    stack.insert(stack.end(), batch.more_inputs.begin(), batch.more_inputs.end());
    try {
      schema_->checkAndNormalizeInputs(stack);
      jit::InterpreterState(code_).run(stack);
    } catch (const std::exception& failure) {
      explain(cause_of(failure), batch.inputs);
    }
    std::vector<at::Tensor> tensors;
    flatten_into(tensors, stack.back());
    return detail::first_and_more(std::move(tensors));
  }

  NamedTensors parameters() const override { return pairs(module_.named_parameters()); }
  NamedTensors buffers() const override { return pairs(module_.named_buffers()); }

  void set_training(bool on, const detail::NameTest& is_frozen) override {
    module_.train(on);
    if (!is_frozen) return;
    for (jit::NameModule part : module_.named_modules()) {
      if (is_frozen(part.name)) part.value.train(false);
    }
  }

 private:
  template <class Slots>
  static NamedTensors pairs(const Slots& slots) {
    NamedTensors tensors;
    for (const auto& slot : slots) tensors.emplace_back(slot.name, slot.value);
    return tensors;
  }

  [[noreturn]] void explain(const std::string& cause, const at::Tensor& inputs) const {
    // The interpreter drops the type, by which the step knows to look for a batch that fits.
    TORCH_CHECK_WITH(OutOfMemoryError, cause.find("out of memory") == cause.npos, cause);
    throw InputError(c10::str(file_, " fails on inputs of ", inputs.sizes(), ": ", cause),
                     "set data.image_size and data.channels to what the model was made for");
  }

  std::string file_;
  jit::Module module_;
  const c10::FunctionSchema* schema_ = nullptr;
  jit::Code code_;
};

bool is_convolution(const std::pair<std::string, at::Tensor>& weight) {
  return weight.second.dim() == 4 && weight.first.ends_with("weight");
}

// A module that calls `view` on its activations does not.
bool runs_channels_last(const Model& model, const ModelShape& shape) {
  const c10::NoGradGuard no_grad;
  model.set_training(false);
  try {
    model.forward(at::zeros({2, shape.height, shape.width, shape.channels}).permute({0, 3, 1, 2}));
  } catch (const InputError& failure) {
    log::debug(std::string("not channels-last: ") + failure.what());
    return false;
  }
  return true;
}

Model load_scripted(const ModelOptions& options, const ModelShape& shape) {
  const auto module = std::make_shared<ScriptedModule>(options.file);
  Model model(module);
  model.to(at::kCPU);
  if (std::ranges::any_of(model.parameters(), is_convolution)) {
    if (options.channels_last) model.use_channels_last();
    if (!options.channels_last || !runs_channels_last(model, shape)) {
      make_contiguous(model.state());
      model = Model(module);
    }
  }
  model.set_training(true);
  return model;
}

FixedInput input_of_scripted(const ModelOptions& options) {
  const NamedTensors weights = ScriptedModule(options.file).parameters();
  const auto first = std::ranges::find_if(weights, is_convolution);
  if (first == weights.end()) return {};
  const auto channels = static_cast<int>(first->second.size(1));
  return {channels == 1 || channels == 3 ? channels : 0};
}

}  // namespace

ModelEntry scripted_model() {
  return {
      .make = load_scripted, .is_built_in = false, .has_file = true, .input = input_of_scripted};
}

}  // namespace ferry
