#include <ferry/ops/nvcc/cudnn_graph.h>

#include <algorithm>
#include <array>
#include <exception>

namespace ferry::fast_path {
namespace {

// cuDNN says no to many engines as a matter of course, so this never leaves the file.
struct Refusal : std::exception {};

void require(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Refusal();
}

using Name = cudnnBackendAttributeName_t;

class Builder {
 public:
  explicit Builder(cudnnBackendDescriptorType_t type) {
    void* raw = nullptr;
    require(cudnnBackendCreateDescriptor(type, &raw));
    descriptor_ = Descriptor(raw, cudnnBackendDestroyDescriptor);
  }

  template <class T>
  Builder& set(Name name, cudnnBackendAttributeType_t type, const T& value) {
    return set_all(name, type, 1, static_cast<const void*>(&value));
  }
  Builder& numbers(Name name, const std::vector<int64_t>& values) {
    return set_all(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  Builder& parts(Name name, const std::vector<Descriptor>& parts) {
    const std::vector<void*> raw = pointers(parts);
    return set_all(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw.size(),
                   static_cast<const void*>(raw.data()));
  }
  Builder& set_all(Name name, cudnnBackendAttributeType_t type, size_t count, const void* values) {
    require(cudnnBackendSetAttribute(descriptor_.get(), name, type, count, values));
    return *this;
  }

  Descriptor blank() const { return descriptor_; }
  Descriptor finish() const {
    require(cudnnBackendFinalize(descriptor_.get()));
    return descriptor_;
  }

  static std::vector<void*> pointers(const std::vector<Descriptor>& parts) {
    std::vector<void*> raw(parts.size());
    std::ranges::transform(parts, raw.begin(), &Descriptor::get);
    return raw;
  }

 private:
  Descriptor descriptor_;
};

template <class T>
std::vector<T> get_all(const Descriptor& from, Name name, cudnnBackendAttributeType_t type,
                       int64_t most) {
  std::vector<T> values(most);
  int64_t count = 0;
  require(cudnnBackendGetAttribute(from.get(), name, type, most, &count, values.data()));
  values.resize(std::min(count, most));
  return values;
}

template <class T>
T get(const Descriptor& from, Name name, cudnnBackendAttributeType_t type) {
  T value{};
  int64_t count = 0;
  require(cudnnBackendGetAttribute(from.get(), name, type, 1, &count, &value));
  return value;
}

std::vector<Descriptor> get_parts(const Descriptor& from, Name name,
                                  cudnnBackendDescriptorType_t type, int64_t most) {
  std::vector<Descriptor> parts(most);
  for (Descriptor& part : parts) part = Builder(type).blank();
  std::vector<void*> raw = Builder::pointers(parts);
  int64_t count = 0;
  require(cudnnBackendGetAttribute(from.get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count,
                                   static_cast<void*>(raw.data())));
  parts.resize(std::min(count, most));
  return parts;
}

enum TensorId : int64_t {
  input_id = 1,
  weight_id,
  output_id,
  bias_id,
  residual_id,
  first_virtual_id
};

Descriptor describe_tensor(int64_t id, const kernels::Extent& extent) {
  const bool is_virtual = id >= first_virtual_id;
  const cudnnDataType_t stored =
      extent.dtype == kernels::Dtype::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  const int64_t row = int64_t{extent.width} * extent.channels;
  return Builder(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           is_virtual ? CUDNN_DATA_FLOAT : stored)
      .numbers(CUDNN_ATTR_TENSOR_DIMENSIONS,
               {extent.images, extent.channels, extent.height, extent.width})
      .numbers(CUDNN_ATTR_TENSOR_STRIDES, {row * extent.height, 1, row, extent.channels})
      .numbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .numbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .finish();
}

// Each pass has its own names for the same six things.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Name input, weight, output, geometry, alpha, beta;
};

PassNames names_of(ConvPass pass) {
  if (pass == ConvPass::input_gradient) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  if (pass == ConvPass::weight_gradient) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
}

// Collects a chain of operations: the convolution, then steps on each element of its result.
class Chain {
 public:
  explicit Chain(const ConvProblem& problem) : problem_(problem) {
    const bool folded = problem.pass == ConvPass::folded;
    steps_left_ = folded ? 1 + problem.residual + problem.relu : 0;
    add_convolution();
    if (!folded) return;
    if (problem.residual)
      add_step(CUDNN_POINTWISE_ADD, describe_tensor(residual_id, problem.output()));
    add_step(CUDNN_POINTWISE_ADD,
             describe_tensor(bias_id, {problem.input.dtype, 1, 1, 1, problem.filters}));
    if (problem.relu) add_step(CUDNN_POINTWISE_RELU_FWD, nullptr);
  }

  std::vector<Descriptor> finish(cudnnHandle_t handle) {
    keep(Builder(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
             .parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
             .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
             .finish());
    return kept_;
  }

 private:
  Descriptor keep(Descriptor part) { return kept_.emplace_back(std::move(part)); }

  Descriptor next_result() {
    const int left = steps_left_--;
    result_ =
        keep(describe_tensor(left == 0 ? output_id : first_virtual_id + left, problem_.output()));
    return result_;
  }

  void add_convolution() {
    const ConvProblem& p = problem_;
    const Descriptor geometry =
        keep(Builder(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                 .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                 .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                      CUDNN_CROSS_CORRELATION)
                 .numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
                 .numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {p.padding, p.padding})
                 .numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {p.padding, p.padding})
                 .numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {p.dilation, p.dilation})
                 .numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {p.stride, p.stride})
                 .finish());
    const kernels::Extent weight{p.input.dtype, p.filters, p.kernel_height, p.kernel_width,
                                 p.input.channels / p.groups};
    const PassNames names = names_of(p.pass);
    operations_.push_back(keep(Builder(names.operation)
                                   .parts(names.input, {keep(describe_tensor(input_id, p.input))})
                                   .parts(names.weight, {keep(describe_tensor(weight_id, weight))})
                                   .parts(names.output, {next_result()})
                                   .parts(names.geometry, {geometry})
                                   .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
                                   .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
                                   .finish()));
  }

  void add_step(cudnnPointwiseMode_t mode, const Descriptor& operand) {
    const Descriptor step =
        keep(Builder(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                 .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                 .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                 .finish());
    Builder operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.parts(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {step});
    operation.parts(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {result_});
    if (operand) operation.parts(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {keep(operand)});
    operation.parts(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {next_result()});
    operations_.push_back(keep(operation.finish()));
  }

  const ConvProblem& problem_;
  int steps_left_ = 0;
  Descriptor result_;
  std::vector<Descriptor> operations_;
  std::vector<Descriptor> kept_;
};

PlanChoice choice_of(const Descriptor& config) {
  const Descriptor engine =
      get_parts(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  PlanChoice choice{.engine =
                        get<int64_t>(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64)};
  for (const Descriptor& knob :
       get_parts(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                 CUDNN_KNOB_TYPE_COUNTS)) {
    choice.knobs[get<int>(knob, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE)] =
        get<int64_t>(knob, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64);
  }
  return choice;
}

bool is_acceptable(const Descriptor& engine, bool deterministic) {
  const auto numerics = get_all<int>(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                     CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto behaviour = get_all<int>(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                      CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  const auto has = [](const std::vector<int>& notes, int note) {
    return std::ranges::count(notes, note) > 0;
  };
  return !has(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) &&
         !has(numerics, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         !(deterministic && has(numerics, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
}

}  // namespace

std::string last_cudnn_error() {
  std::array<char, 512> text{};
  cudnnGetLastErrorString(text.data(), text.size());
  return text.data();
}

bool ConvPlan::try_run(const ConvBuffers& buffers, void* workspace, cudaStream_t stream) const {
  const std::array<int64_t, 5> ids{input_id, weight_id, output_id, bias_id, residual_id};
  const std::array pointers{buffers.input, buffers.weight, buffers.output, buffers.bias,
                            buffers.residual};
  const size_t count = 3 + (buffers.bias != nullptr) + (buffers.residual != nullptr);
  try {
    const Descriptor arguments =
        Builder(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
                     static_cast<const void*>(pointers.data()))
            .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids.data())
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
            .finish();
    require(cudnnSetStream(handle_, stream));
    require(cudnnBackendExecute(handle_, parts_.back().get(), arguments.get()));
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

ConvGraph::ConvGraph(cudnnHandle_t handle, const ConvProblem& problem) : handle_(handle) {
  try {
    parts_ = Chain(problem).finish(handle);
  } catch (const Refusal&) {
    parts_.clear();
  }
}

std::vector<PlanChoice> ConvGraph::suggestions(cudnnBackendHeurMode_t mode) const {
  if (parts_.empty()) return {};
  try {
    const Descriptor heuristics = Builder(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                      .parts(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {parts_.back()})
                                      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                      .finish();
    int64_t count = 0;
    require(cudnnBackendGetAttribute(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                     CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr));
    if (count == 0) return {};
    std::vector<PlanChoice> choices;
    for (const Descriptor& config : get_parts(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                              CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)) {
      choices.push_back(choice_of(config));
    }
    return choices;
  } catch (const Refusal&) {
    return {};
  }
}

std::optional<ConvPlan> ConvGraph::build(const PlanChoice& choice, bool deterministic) const {
  if (parts_.empty()) return {};
  try {
    const Descriptor engine = Builder(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                                  .parts(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, {parts_.back()})
                                  .numbers(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {choice.engine})
                                  .finish();
    if (!is_acceptable(engine, deterministic)) return {};
    std::vector<Descriptor> knobs;
    knobs.reserve(choice.knobs.size());
    for (const auto& [knob, value] : choice.knobs) {
      knobs.push_back(Builder(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
                          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, knob)
                          .numbers(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, {value})
                          .finish());
    }
    Builder config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    config.parts(CUDNN_ATTR_ENGINECFG_ENGINE, {engine});
    if (!knobs.empty()) config.parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
    const Descriptor built = Builder(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                 .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_)
                                 .parts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config.finish()})
                                 .finish();
    ConvPlan plan;
    plan.handle_ = handle_;
    plan.choice_ = choice;
    plan.workspace_bytes_ =
        get<int64_t>(built, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64);
    plan.parts_ = parts_;
    plan.parts_.insert(plan.parts_.end(), knobs.begin(), knobs.end());
    plan.parts_.insert(plan.parts_.end(), {engine, config.blank(), built});
    return plan;
  } catch (const Refusal&) {
    return {};
  }
}

}  // namespace ferry::fast_path
