#include <ferry/graph/export.h>

#include <ATen/core/ivalue.h>
#include <ATen/ops/zeros.h>
#include <ATen/record_function.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <exception>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/graph/detail/trace.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {
using detail::Argument;
using detail::Call;
using detail::Operand;
using detail::Trace;

// While it lives, notes the operators that this thread calls, but not those that they call.
class Recorder {
 public:
  // With `follows_repeats`, a constant that is expanded to the batch size counts as varying.
  Recorder(const NamedTensors& weights, const at::Tensor& input, bool follows_repeats)
      : follows_repeats_(follows_repeats) {
    for (const auto& [name, tensor] : weights) {
      if (tensor.defined()) weight_names_[tensor.unsafeGetTensorImpl()] = name;
    }
    trace_.input = follow(input, "images");
    current = this;
    handle_ = at::addThreadLocalCallback(at::RecordFunctionCallback(on_call, on_return)
                                             .needsInputs(true)
                                             .needsOutputs(true)
                                             .scopes({at::RecordScope::FUNCTION}));
  }
  ~Recorder() {
    at::removeCallback(handle_);
    current = nullptr;
  }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  Trace finish(const at::Tensor& output) {
    ++depth_;
    if (failure_) std::rethrow_exception(failure_);
    if (!followed_.contains(output.unsafeGetTensorImpl()) || output.dim() == 0 ||
        output.size(0) != trace_.input.shape[0]) {
      throw Error("cannot export a model that does not compute an output for each of its inputs");
    }
    trace_.output = operand_of(output);
    return std::move(trace_);
  }

 private:
  // A tensor that depends on the input. Holding it keeps its address from being used again.
  struct Followed {
    at::Tensor tensor;
    std::string name;
    // The operator that changed its memory through another tensor.
    std::string overwritten_by;
  };

  static inline thread_local Recorder* current = nullptr;

  // libtorch would swallow an exception from either of these.
  static std::unique_ptr<at::ObserverContext> on_call(const at::RecordFunction& function) {
    if (current != nullptr && current->depth_++ == 0) current->guard(&Recorder::begin, function);
    return nullptr;
  }
  static void on_return(const at::RecordFunction& function, at::ObserverContext* /*context*/) {
    if (current == nullptr) return;
    if (current->depth_ == 1) current->guard(&Recorder::end, function);
    --current->depth_;
  }

  void guard(void (Recorder::*step)(const at::RecordFunction&),
             const at::RecordFunction& function) {
    try {
      if (!failure_) (this->*step)(function);
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  void begin(const at::RecordFunction& function) {
    call_.reset();
    const auto inputs = function.inputs();
    // The result of any other call is a constant.
    if (std::none_of(inputs.begin(), inputs.end(), [&](auto& value) { return varies(value); })) {
      if (repeats_over_batch(function)) {
        call_ = {"repeat_over_batch", {operand_of(inputs[0].toTensor()), trace_.input}};
      }
      return;
    }
    call_ = {.name = function.name()};
    for (const c10::IValue& value : inputs) call_->arguments.push_back(argument_of(value));
  }

  bool repeats_over_batch(const at::RecordFunction& function) const {
    const std::string_view name = function.name();
    if (!follows_repeats_ || (name != "aten::expand" && name != "aten::repeat")) return false;
    const auto inputs = function.inputs();
    const at::Tensor& constant = inputs[0].toTensor();
    const std::vector<int64_t> sizes = inputs[1].toIntVector();
    return !sizes.empty() && sizes[0] % trace_.input.shape[0] == 0 && sizes[0] > 0 &&
           (constant.dim() < std::ssize(sizes) || constant.size(0) == 1);
  }

  // Records `unbind`, `chunk` and `split` as one cut for each part.
  void end_in_parts(const std::vector<at::Tensor>& parts) {
    const bool drops_axis = call_->name == "aten::unbind";
    const Argument axis = call_->arguments.back();
    const Operand whole = std::get<Operand>(call_->arguments[0]);
    int64_t start = 0;
    for (const at::Tensor& part : parts) {
      const Operand result = follow(part, "result/" + std::to_string(trace_.calls.size()));
      trace_.calls.push_back(
          {drops_axis ? "aten::select" : "aten::narrow", {whole, axis, start}, result});
      start += drops_axis ? 1 : part.size(std::get<int64_t>(axis));
    }
  }

  void end(const at::RecordFunction& function) {
    if (!call_) return;
    const std::vector<c10::IValue>& outputs = function.outputs();
    const std::string& name = call_->name;
    if (name == "aten::unbind" || name == "aten::chunk" || name.starts_with("aten::split")) {
      return end_in_parts(outputs[0].toTensorVector());
    }
    if (outputs.size() == 1 && outputs[0].isTensor() &&
        outputs[0].toTensor().scalar_type() == at::kFloat) {
      const at::Tensor& result = outputs[0].toTensor();
      if (call_->name.ends_with('_')) {
        for (auto& [address, other] : followed_) {
          if (other.tensor.is_alias_of(result)) other.overwritten_by = call_->name;
        }
      }
      call_->result = follow(result, "result/" + std::to_string(trace_.calls.size()));
    }
    trace_.calls.push_back(std::move(*call_));
    // Whatever follows would take that result for a constant, so fail here.
    if (trace_.calls.back().result.name.empty()) translate(trace_, "");
  }

  bool varies(const c10::IValue& value) const {
    if (value.isTensor()) return followed_.contains(value.toTensor().unsafeGetTensorImpl());
    if (!value.isList()) return false;
    const auto items = value.toListRef();
    return std::any_of(items.begin(), items.end(), [&](auto& item) { return varies(item); });
  }

  Argument argument_of(const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) return operand_of(value.toTensor());
    if (value.isInt()) return value.toInt();
    if (value.isBool()) return int64_t{value.toBool()};
    if (value.isDouble()) return value.toDouble();
    if (value.isString()) return value.toStringRef();
    if (value.isIntList()) return value.toIntVector();
    if (!value.isTensorList()) return {};
    std::vector<Operand> operands;
    for (const at::Tensor& tensor : value.toTensorVector()) operands.push_back(operand_of(tensor));
    return operands;
  }

  Operand follow(const at::Tensor& tensor, const std::string& name) {
    followed_[tensor.unsafeGetTensorImpl()] = {tensor, name};
    return {name, tensor.sizes().vec()};
  }

  Operand operand_of(const at::Tensor& tensor) {
    const auto found = followed_.find(tensor.unsafeGetTensorImpl());
    if (found != followed_.end()) {
      if (!found->second.overwritten_by.empty()) {
        throw Error("cannot export the operator " + found->second.overwritten_by +
                        " on a view of a tensor that is used later",
                    "use its form that does not work in place");
      }
      return {found->second.name, tensor.sizes().vec()};
    }
    const auto weight = weight_names_.find(tensor.unsafeGetTensorImpl());
    const std::string name = weight != weight_names_.end()
                                 ? weight->second
                                 : "constant/" + std::to_string(trace_.constants.size());
    trace_.constants.merge(snapshot({{name, tensor.to(at::kFloat)}}));
    return {name, tensor.sizes().vec(), tensor.scalar_type() == at::kBool};
  }

  const bool follows_repeats_;
  Trace trace_;
  std::map<const c10::TensorImpl*, std::string> weight_names_;
  std::map<const c10::TensorImpl*, Followed> followed_;
  std::optional<Call> call_;
  int depth_ = 0;
  std::exception_ptr failure_;
  at::CallbackHandle handle_;
};

onnx::Graph graph_for_batch(const Model& model, std::vector<int64_t> shape, int64_t batch,
                            const detail::GraphOutput& output, bool follows_repeats) {
  shape.insert(shape.begin(), batch);
  at::Tensor input = at::zeros(shape);
  if (input.dim() == 4 && model.uses_channels_last())
    input = input.contiguous(at::MemoryFormat::ChannelsLast);
  Recorder recorder(model.state(), input, follows_repeats);
  const at::Tensor scores = model.forward(input);
  return translate(recorder.finish(output.finish ? output.finish(scores) : scores), output.name);
}

bool are_alike(const onnx::Graph& one, const onnx::Graph& other) {
  const auto same = [](const auto& a, const auto& b) {
    return a.second.shape == b.second.shape && a.second.bytes == b.second.bytes;
  };
  return one.nodes == other.nodes && one.output.sample_shape == other.output.sample_shape &&
         std::ranges::equal(one.constants, other.constants, same);
}

}  // namespace

void export_onnx(const Model& model, const std::vector<int64_t>& sample_shape,
                 const std::filesystem::path& file,
                 const std::map<std::string, std::string>& metadata) {
  detail::export_graph(model, sample_shape, file, metadata, {});
}

void detail::export_graph(onnx::Graph model, const std::filesystem::path& file,
                          const std::map<std::string, std::string>& metadata,
                          const GraphOutput& output) {
  const at::Tensor scores = at::zeros({2, model.output.sample_shape.at(0)});
  onnx::Graph ending;
  {
    Recorder recorder({}, scores, /*follows_repeats=*/false);
    ending =
        translate(recorder.finish(output.finish ? output.finish(scores) : scores), output.name);
  }
  for (onnx::Node& node : ending.nodes) {
    std::ranges::replace(node.inputs, ending.inputs[0].name, model.output.name);
    model.nodes.push_back(std::move(node));
  }
  model.constants.merge(ending.constants);
  model.output = ending.output;
  model.metadata = metadata;
  write_atomically(file, onnx::serialize(model));
}

void detail::export_graph(const Model& model, const std::vector<int64_t>& sample_shape,
                          const std::filesystem::path& file,
                          const std::map<std::string, std::string>& metadata,
                          const GraphOutput& output) {
  const c10::NoGradGuard no_grad;
  const Autocast off(at::kCPU, at::kFloat);
  model.to(at::kCPU);
  model.set_training(false);
  for (const bool follows_repeats : {false, true}) {
    // A recording cannot tell the batch size from any other number, but two can.
    onnx::Graph graph = graph_for_batch(model, sample_shape, 2, output, follows_repeats);
    if (!are_alike(graph, graph_for_batch(model, sample_shape, 3, output, follows_repeats)))
      continue;
    graph.metadata = metadata;
    return write_atomically(file, onnx::serialize(graph));
  }
  throw Error("cannot export a model whose operators change with the batch size, or at random",
              "let broadcasting repeat a tensor over the batch, and keep the batch first");
}

}  // namespace ferry
