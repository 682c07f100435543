#include <ferry/graph/detail/operator_call.h>

#include <ATen/ScalarOps.h>

#include <algorithm>

namespace ferry::graph {
namespace {

at::ScalarType type_named(const std::string& name, at::ScalarType float_type) {
  static const std::map<std::string, at::ScalarType> types{
      {"float64", at::kDouble}, {"float16", at::kHalf}, {"bfloat16", at::kBFloat16},
      {"int64", at::kLong},     {"int32", at::kInt},    {"int16", at::kShort},
      {"int8", at::kChar},      {"uint8", at::kByte},   {"bool", at::kBool}};
  if (name == "float32") return float_type;
  TORCH_CHECK(types.contains(name), "there is no type ", name);
  return types.at(name);
}

c10::IValue plain_value(const GraphValue& value, const CallContext& context) {
  if (const auto* result = value.as<NodeResult>()) return context.results[result->node];
  if (const auto* flag = value.as<bool>()) return *flag;
  if (const auto* integer = value.as<int64_t>()) return *integer;
  if (const auto* real = value.as<double>()) return *real;
  if (const auto* text = value.as<std::string>()) return *text;
  TORCH_CHECK(value.as<GraphList>() == nullptr, "a list stands where one value is needed");
  return {};
}

c10::IValue converted(const GraphValue& given, const c10::Type& type, const CallContext& context) {
  using enum c10::TypeKind;
  if (type.kind() == DeviceObjType) return context.device;
  if (type.kind() == OptionalType) {
    const c10::Type& inner = *type.containedType(0);
    const bool is_absent = given.as<std::monostate>() != nullptr && inner.kind() != DeviceObjType;
    return is_absent ? c10::IValue() : converted(given, inner, context);
  }
  if (const auto* items = given.as<GraphList>(); items != nullptr && type.kind() == ListType) {
    const c10::TypePtr element = type.containedType(0);
    c10::impl::GenericList list(element->kind() == SymIntType ? c10::IntType::get() : element);
    for (const GraphValue& item : *items) list.push_back(converted(item, *element, context));
    return list;
  }

  // A kernel trusts the types of a list's items, so each value is checked here.
  const c10::IValue value = plain_value(given, context);
  switch (type.kind()) {
    case TensorType:
      return value.isTensor() ? value.toTensor()
                              : at::native::wrapped_scalar_tensor(value.toScalar());
    case IntType:
    case SymIntType:
      return value.toInt();
    case FloatType:
      return value.toScalar().toDouble();
    case NumberType:
      return value.toScalar();
    case BoolType:
      return value.toBool();
    case StringType:
      return value.toStringRef();
    case ScalarTypeType:
      return type_named(value.toStringRef(), context.float_type);
    case LayoutType:
      return at::kStrided;
    case MemoryFormatType:
      return value.toStringRef() == "contiguous_format" ? at::MemoryFormat::Contiguous
             : value.toStringRef() == "channels_last"   ? at::MemoryFormat::ChannelsLast
                                                        : at::MemoryFormat::Preserve;
    default:
      C10_THROW_ERROR(Error, "an argument cannot be given as " + type.str());
  }
}

}  // namespace

std::optional<c10::OperatorHandle> operator_of(const GraphNode& node) {
  if (node.op == "item" || node.op == "size" || node.op == "tensor") return std::nullopt;
  return c10::Dispatcher::singleton().findSchema({"aten::" + node.op, node.overload});
}

bool computes(const GraphNode& node) {
  const std::optional<c10::OperatorHandle> op = operator_of(node);
  return op && std::ranges::none_of(op->schema().returns(), [](const c10::Argument& result) {
           return result.alias_info() != nullptr && !result.alias_info()->isWrite();
         });
}

c10::IValue call_operator(const c10::OperatorHandle& op, const GraphNode& node,
                          const CallContext& context) {
  torch::jit::Stack stack;
  for (const c10::Argument& parameter : op.schema().arguments()) {
    const auto given = node.args.find(parameter.name());
    if (context.is_frozen && (parameter.name() == "training" || parameter.name() == "train")) {
      stack.emplace_back(false);
    } else if (given != node.args.end()) {
      stack.push_back(converted(given->second, *parameter.real_type(), context));
    } else {
      TORCH_CHECK(parameter.default_value(), "the argument `", parameter.name(), "` is missing");
      stack.push_back(*parameter.default_value());
    }
  }
  op.callBoxed(stack);
  return stack.size() == 1 ? stack[0] : c10::ivalue::Tuple::create(std::move(stack));
}

}  // namespace ferry::graph
