#include <ferry/graph/program.h>

#include <c10/core/GradMode.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/graph/detail/operator_call.h>
#include <ferry/tensor/autocast.h>

namespace ferry::graph {
namespace {

using Results = std::vector<c10::IValue>;

bool is_own_operator(const std::string& op) {
  return op.starts_with("int_") || op == "input" || op == "tensor" || op == "output" ||
         op == "item" || op == "size" || op == "fused";
}

// Sizes that follow from the batch size are never negative.
int64_t integer_result(const std::string& op, int64_t left, int64_t right) {
  TORCH_CHECK(std::min(left, right) >= INT32_MIN && std::max(left, right) <= INT32_MAX,
              "a size is too large");
  if (op == "int_add") return left + right;
  if (op == "int_sub") return left - right;
  if (op == "int_mul") return left * right;
  TORCH_CHECK(left >= 0 && right > 0, "a size cannot be divided");
  return op == "int_mod" ? left % right : left / right;
}

class OwnCall {
 public:
  OwnCall(const Node& node, const Results& results) : node_(node), results_(results) {}

  c10::IValue operator()(bool is_frozen) const {
    if (node_.op == "fused") return node_.run(tensors("operands"), is_frozen);
    if (node_.op == "output") return tensors("values");
    if (node_.op == "size") return value("self").toTensor().size(value("dim").toInt());
    if (node_.op != "item")
      return integer_result(node_.op, value("self").toInt(), value("other").toInt());
    const c10::IValue several = value("self");
    const auto index = static_cast<size_t>(value("index").toInt());
    return several.isTuple() ? several.toTupleRef().elements().at(index)
                             : several.toListRef().at(index);
  }

 private:
  c10::IValue value(const GraphValue& given) const {
    if (const auto* integer = given.as<int64_t>()) return *integer;
    return given.as<NodeResult>() != nullptr ? results_[given.as<NodeResult>()->node]
                                             : at::Tensor();
  }
  c10::IValue value(const char* name) const { return value(node_.args.at(name)); }

  Tensors tensors(const char* name) const {
    Tensors all;
    for (const GraphValue& item : std::get<GraphList>(node_.args.at(name)))
      all.push_back(value(item).toTensor());
    return all;
  }

  const Node& node_;
  const Results& results_;
};

}  // namespace

struct Program::Step {
  Id id;
  std::optional<c10::OperatorHandle> op;
  // The results that no later step reads, whose memory can therefore be freed.
  std::vector<Id> last_uses;
  bool is_frozen = false;
};

Program::Program(EditableGraph graph, std::string shown)
    : graph_(std::move(graph)), shown_(std::move(shown)) {
  std::vector<size_t> last_step(graph_.id_count());
  for (const Id id : graph_.order()) {
    const Node& node = graph_[id];
    last_step[id] = steps_.size();
    for (const Id input : graph_.inputs(id)) last_step[input] = steps_.size();
    steps_.push_back({id, operator_of(node)});
    if (steps_.back().op || is_own_operator(node.op)) continue;
    throw InputError(c10::str(shown_, " calls aten::", node.op, ".", node.overload,
                              ", which Ferry's libtorch lacks"),
                     "export it with PyTorch 2.11, or build Ferry on a newer libtorch");
  }
  for (size_t step = 0; step + 1 < steps_.size(); ++step) {
    steps_[last_step[steps_[step].id]].last_uses.push_back(steps_[step].id);
  }
}

Program::~Program() = default;

void Program::freeze(const detail::NameTest& is_frozen) {
  for (Step& step : steps_) step.is_frozen = is_frozen && is_frozen(graph_[step.id].layer);
}

Tensors Program::run(const at::Tensor& input, const std::map<std::string, at::Tensor>& tensors,
                     at::ScalarType float_type) const {
  Results results(graph_.id_count());
  for (const Step& step : steps_) {
    const Node& node = graph_[step.id];
    const c10::AutoGradMode gradients(c10::GradMode::is_enabled() && !node.without_gradient);
    std::optional<Autocast> full_precision;
    if (node.without_autocast) full_precision.emplace(input.device().type(), at::kFloat);
    const Id target = graph_.input(step.id, "self");
    c10::IValue& result = results[step.id];
    try {
      if (node.op == "input") {
        result = input;
      } else if (node.op == "tensor") {
        result = tensors.at(std::get<std::string>(node.args.at("name")));
      } else if (step.is_frozen && node.op.ends_with('_') && graph_[target].op == "tensor") {
        result = results[target];
      } else if (step.op) {
        result =
            call_operator(*step.op, node, {results, input.device(), float_type, step.is_frozen});
      } else {
        result = OwnCall(node, results)(step.is_frozen);
      }
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const Error&) {
      throw;
    } catch (const std::exception& failure) {
      throw InputError(
          c10::str(shown_, " fails in `", node.op, "` of the layer `", node.layer,
                   "`, on inputs of ", input.sizes(), ": ", split(failure.what(), '\n').front()),
          "try train.precision=fp32, or FERRY_FUSED=0 in the environment");
    }
    for (const Id done : step.last_uses) results[done] = {};
  }
  return results[steps_.back().id].toTensorVector();
}

}  // namespace ferry::graph
