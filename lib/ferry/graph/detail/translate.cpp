// A rule for each ATen operator that can be exported. The numbers are places in its schema.
#include <algorithm>
#include <cmath>
#include <numeric>

#include <ferry/base/error.h>
#include <ferry/graph/detail/graph_builder.h>

namespace ferry::detail {
namespace {
using Builder = GraphBuilder;
using Integers = GraphBuilder::Integers;

int64_t axis_of(int64_t dimension, const Operand& operand) {
  return dimension < 0 ? dimension + operand.rank() : dimension;
}

Integers axes_of(Integers dimensions, const Operand& operand) {
  for (int64_t& dimension : dimensions) dimension = axis_of(dimension, operand);
  return dimensions;
}

Integers on_both_sides(const Integers& padding) {
  return {padding[0], padding[1], padding[0], padding[1]};
}

std::string unchanged(Builder& b) { return b.input(0); }

std::string dropout(Builder& b) {
  if (b.flag(2)) throw Untranslatable("that stays on in evaluation");
  return b.input(0);
}

std::string convolve(Builder& b, const char* type, onnx::Attributes attributes) {
  const Integers& kernel = b.get<Operand>(1).shape;
  attributes["kernel_shape"] = Integers(kernel.begin() + 2, kernel.end());
  attributes["strides"] = b.pair(3);
  attributes["pads"] = on_both_sides(b.pair(4));
  std::vector<std::string> inputs{b.input(0), b.input(1)};
  if (b.has(2)) inputs.push_back(b.input(2));
  return b.add(type, std::move(inputs), std::move(attributes));
}

std::string conv2d(Builder& b) {
  return convolve(b, "Conv", {{"dilations", b.pair(5)}, {"group", b.get<int64_t>(6)}});
}

std::string conv_transpose2d(Builder& b) {
  return convolve(
      b, "ConvTranspose",
      {{"output_padding", b.pair(5)}, {"group", b.get<int64_t>(6)}, {"dilations", b.pair(7)}});
}

std::string batch_norm(Builder& b) {
  if (b.flag(5)) throw Untranslatable("without running statistics");
  return b.add("BatchNormalization", {b.input(0), b.input(1), b.input(2), b.input(3), b.input(4)},
               {{"epsilon", b.number(7)}});
}

std::string layer_norm(Builder& b) {
  return b.add("LayerNormalization", {b.input(0), b.input(2), b.input(3)},
               {{"axis", -std::ssize(b.get<Integers>(1))}, {"epsilon", b.number(4)}});
}

std::string linear(Builder& b) {
  if (b.self().rank() == 2 && b.has(2)) {
    return b.add("Gemm", {b.input(0), b.input(1), b.input(2)}, {{"transB", int64_t{1}}});
  }
  const std::string product = b.add("MatMul", {b.input(0), b.add("Transpose", {b.input(1)})});
  return b.has(2) ? b.add("Add", {product, b.input(2)}) : product;
}

std::string sum_or_difference(Builder& b, const char* type) {
  std::string other = b.input(1);
  if (b.number(2) != 1) other = b.add("Mul", {other, b.input(2)});
  return b.add(type, {b.input(0), other});
}

std::string divide(Builder& b) {
  if (b.has(2)) throw Untranslatable("with rounding");
  return b.add("Div", {b.input(0), b.input(1)});
}

std::string hard_sigmoid(Builder& b) {
  return b.add("HardSigmoid", {b.input(0)}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
}

std::string clamp(Builder& b) {
  return b.add("Clip", {b.input(0), b.has(1) ? b.constant(b.number(1)) : "",
                        b.has(2) ? b.constant(b.number(2)) : ""});
}

std::string gelu(Builder& b) {
  const std::string x = b.input(0);
  std::string curve;
  if (b.get<std::string>(1) == "none") {
    curve = b.add("Erf", {b.add("Mul", {x, b.constant(std::sqrt(0.5F))})});
  } else {
    const std::string factor = b.add("Mul", {b.add("Mul", {x, x}), b.constant(0.0356774081F)});
    curve = b.add("Tanh", {b.add("Mul", {x, b.add("Add", {factor, b.constant(0.7978845608F)})})});
  }
  return b.add("Mul",
               {b.add("Mul", {x, b.add("Add", {curve, b.constant(1.0F)})}), b.constant(0.5F)});
}

std::string attention(Builder& b) {
  if (b.number(4) != 0 || b.flag(5) || b.flag(7) || b.self().rank() != 4) {
    throw Untranslatable("with dropout, a causal mask, or other than four dimensions");
  }
  if (b.has(3) && b.get<Operand>(3).is_boolean) throw Untranslatable("with a mask of booleans");
  const float scale = b.has(6) ? b.number(6) : 1 / std::sqrt(static_cast<float>(b.self().shape[3]));
  std::string scores =
      b.add("MatMul", {b.add("Mul", {b.input(0), b.constant(scale)}),
                       b.add("Transpose", {b.input(1)}, {{"perm", Integers{0, 1, 3, 2}}})});
  if (b.has(3)) scores = b.add("Add", {scores, b.input(3)});
  return b.add("MatMul", {b.add("Softmax", {scores}, {{"axis", int64_t{-1}}}), b.input(2)});
}

std::string group_norm(Builder& b) {
  const int64_t groups = b.get<int64_t>(1);
  const auto filled = [&](float value) {
    return b.add("Expand", {b.constant(value), b.constant(Integers{groups})});
  };
  const std::string grouped = b.add("Reshape", {b.input(0), b.constant(Integers{0, groups, -1})});
  const std::string normal =
      b.add("InstanceNormalization", {grouped, filled(1), filled(0)}, {{"epsilon", b.number(4)}});
  std::string result = b.add("Reshape", {normal, b.add("Shape", {b.input(0)})});
  Integers along_channels(b.self().rank() - 1, 1);
  along_channels[0] = -1;
  for (const auto& [argument, type] : {std::pair(2, "Mul"), std::pair(3, "Add")}) {
    if (!b.has(argument)) continue;
    result =
        b.add(type, {result, b.add("Reshape", {b.input(argument), b.constant(along_channels)})});
  }
  return result;
}

std::string sum(Builder& b) {
  return b.add("ReduceSum", {b.input(0), b.constant(axes_of(b.get<Integers>(1), b.self()))},
               {{"keepdims", b.get<int64_t>(2)}});
}

std::string vector_norm(Builder& b) {
  if (b.number(1) != 2) throw Untranslatable("other than the Euclidean one");
  return b.add("ReduceL2", {b.input(0)},
               {{"axes", axes_of(b.get<Integers>(2), b.self())}, {"keepdims", b.get<int64_t>(3)}});
}

Integers pool_strides(Builder& b) { return b.pair(b.get<Integers>(2).empty() ? 1 : 2); }

std::string max_pool2d(Builder& b) {
  const Integers kernel = b.pair(1);
  const Integers strides = pool_strides(b);
  const Integers dilations = b.pair(4);
  Integers pads = on_both_sides(b.pair(3));
  // Runtimes disagree on ceil_mode, so it becomes padding after the last row and column.
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t reach =
        (b.result().shape[2 + axis] - 1) * strides[axis] + dilations[axis] * (kernel[axis] - 1) + 1;
    pads[2 + axis] = std::max(pads[axis], reach - b.self().shape[2 + axis] - pads[axis]);
  }
  return b.add(
      "MaxPool", {b.input(0)},
      {{"kernel_shape", kernel}, {"strides", strides}, {"pads", pads}, {"dilations", dilations}});
}

std::string avg_pool2d(Builder& b) {
  const auto is_exact = [&](int axis) {
    return (b.self().shape[2 + axis] + 2 * b.pair(3)[axis] - b.pair(1)[axis]) %
               pool_strides(b)[axis] ==
           0;
  };
  if ((b.flag(4) && !(is_exact(0) && is_exact(1))) || b.has(6)) {
    throw Untranslatable("with ceil_mode or a divisor");
  }
  return b.add("AveragePool", {b.input(0)},
               {{"kernel_shape", b.pair(1)},
                {"strides", pool_strides(b)},
                {"pads", on_both_sides(b.pair(3))},
                {"count_include_pad", b.get<int64_t>(5)}});
}

std::string adaptive_avg_pool2d(Builder& b) {
  const Integers size = b.pair(1);
  if (size == Integers{1, 1}) return b.add("GlobalAveragePool", {b.input(0)});
  const Integers& shape = b.self().shape;
  if (shape[2] % size[0] != 0 || shape[3] % size[1] != 0) {
    throw Untranslatable("to a size that does not divide the input's");
  }
  const Integers kernel{shape[2] / size[0], shape[3] / size[1]};
  return b.add("AveragePool", {b.input(0)}, {{"kernel_shape", kernel}, {"strides", kernel}});
}

std::string mean(Builder& b) {
  std::string input = b.input(0);
  Integers axes = axes_of(b.get<Integers>(1), b.self());
  if (axes.empty()) throw Untranslatable("over the batch");
  // A permutation that only served the layout in memory would cost a runtime a copy.
  const onnx::Node* maker = b.maker_of(input);
  if (!b.flag(2) && maker != nullptr && maker->type == "Transpose" &&
      maker->attributes.contains("perm")) {
    const auto& order = std::get<Integers>(maker->attributes.at("perm"));
    Integers reduced;
    Integers kept;
    for (int64_t axis = 0; axis < b.self().rank(); ++axis) {
      (std::ranges::count(axes, axis) > 0 ? reduced : kept).push_back(order[axis]);
    }
    if (std::ranges::is_sorted(kept)) {
      input = maker->inputs[0];
      axes = reduced;
    }
  }
  return b.add("ReduceMean", {input}, {{"axes", axes}, {"keepdims", b.get<int64_t>(2)}});
}

std::string resize(Builder& b, onnx::Attributes attributes, size_t first_scale) {
  const Integers& from = b.self().shape;
  const Integers& to = b.result().shape;
  // Given a factor, PyTorch samples by it and not by the rounded sizes.
  const bool by_factor = !b.has(1) || b.has(first_scale);
  if (by_factor && (to[2] % from[2] != 0 || to[3] % from[3] != 0)) {
    throw Untranslatable("by a factor that is not whole");
  }
  const std::string batch_and_channels = b.add(
      "Slice", {b.add("Shape", {b.input(0)}), b.constant(Integers{0}), b.constant(Integers{2})});
  const std::string sizes = b.add(
      "Concat", {batch_and_channels, b.constant(Integers{to[2], to[3]})}, {{"axis", int64_t{0}}});
  return b.add("Resize", {b.input(0), "", "", sizes}, std::move(attributes));
}

std::string upsample_nearest2d(Builder& b) {
  return resize(b,
                {{"mode", "nearest"},
                 {"nearest_mode", "floor"},
                 {"coordinate_transformation_mode", "asymmetric"}},
                2);
}

std::string upsample_bilinear2d(Builder& b) {
  return resize(b,
                {{"mode", "linear"},
                 {"coordinate_transformation_mode", b.flag(2) ? "align_corners" : "half_pixel"}},
                3);
}

// Whatever only changes the shape. The first size follows from the rest, whatever the batch.
std::string reshape(Builder& b) {
  Integers shape = b.result().shape;
  if (shape == b.self().shape) return b.input(0);
  if (shape.empty()) throw Untranslatable("to a single number");
  shape[0] = -1;
  return b.add("Reshape", {b.input(0), b.constant(shape)});
}

std::string expand(Builder& b) {
  Integers shape = b.result().shape;
  if (b.self().rank() == b.result().rank() && shape[0] == b.self().shape[0]) shape[0] = 1;
  return b.add("Expand", {b.input(0), b.constant(shape)});
}

// The arguments are a constant and the graph's input.
std::string repeat_over_batch(Builder& b) {
  Integers each = b.result().shape;
  each[0] /= b.batch_size();
  Integers repeats = each;
  for (int64_t back = 1; back <= b.self().rank(); ++back)
    repeats.end()[-back] /= b.self().shape.end()[-back];
  const std::string full = b.add("Expand", {b.input(0), b.constant(Integers(each.size(), 1))});
  const std::string batch = b.add(
      "Slice", {b.add("Shape", {b.input(1)}), b.constant(Integers{0}), b.constant(Integers{1})});
  const std::string factors =
      b.add("Concat", {batch, b.constant(Integers(each.size() - 1, 1))}, {{"axis", int64_t{0}}});
  return b.add("Tile", {full, b.add("Mul", {factors, b.constant(repeats)})});
}

std::string roll(Builder& b) {
  std::string value = b.input(0);
  const Integers axes = axes_of(b.get<Integers>(2), b.self());
  if (axes.empty()) throw Untranslatable("over all dimensions at once");
  for (size_t at = 0; at < axes.size(); ++at) {
    const int64_t length = b.self().shape[axes[at]];
    const int64_t cut = (length - b.get<Integers>(1)[at] % length) % length;
    const auto part = [&](int64_t begin, int64_t end) {
      return b.add("Slice", {value, b.constant(Integers{begin}), b.constant(Integers{end}),
                             b.constant(Integers{axes[at]})});
    };
    value = b.add("Concat", {part(cut, length), part(0, cut)}, {{"axis", axes[at]}});
  }
  return value;
}

std::string select(Builder& b) {
  const Integers axis{axis_of(b.get<int64_t>(1), b.self())};
  const std::string one =
      b.add("Gather", {b.input(0), b.constant(Integers{b.get<int64_t>(2)})}, {{"axis", axis[0]}});
  return b.add("Squeeze", {one, b.constant(axis)});
}

std::string transpose(Builder& b) {
  Integers order(b.self().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis_of(b.get<int64_t>(1), b.self())],
            order[axis_of(b.get<int64_t>(2), b.self())]);
  return b.add("Transpose", {b.input(0)}, {{"perm", order}});
}

// `slice` and `narrow`. The result's size says where either ends.
std::string cut(Builder& b, int64_t step) {
  if (b.result().shape == b.self().shape) return b.input(0);
  const int64_t axis = axis_of(b.get<int64_t>(1), b.self());
  int64_t start = b.has(2) ? b.get<int64_t>(2) : 0;
  if (start < 0) start = std::max<int64_t>(start + b.self().shape[axis], 0);
  return b.add("Slice", {b.input(0), b.constant(Integers{start}),
                         b.constant(Integers{start + b.result().shape[axis] * step}),
                         b.constant(Integers{axis}), b.constant(Integers{step})});
}

std::string pad_with(Builder& b, size_t value) {
  // PyTorch lists before and after from the last dimension back; ONNX all befores, then all afters.
  const auto& amounts = b.get<Integers>(1);
  const int64_t rank = b.self().rank();
  Integers pads(2 * rank);
  for (int64_t at = 0; at < std::ssize(amounts); ++at) {
    pads[(at % 2) * rank + rank - 1 - at / 2] = amounts[at];
  }
  return b.add("Pad",
               {b.input(0), b.constant(pads), b.constant(b.has(value) ? b.number(value) : 0)});
}

std::string pad(Builder& b) {
  if (b.get<std::string>(2) != "constant") throw Untranslatable("with other than a constant");
  return pad_with(b, 3);
}

std::string concatenate(Builder& b) {
  std::vector<std::string> inputs;
  for (const Operand& part : b.get<std::vector<Operand>>(0)) inputs.push_back(b.value_of(part));
  return b.add("Concat", std::move(inputs), {{"axis", b.get<int64_t>(1)}});
}

std::string stack(Builder& b) {
  const Integers axis{axis_of(b.get<int64_t>(1), b.result())};
  std::vector<std::string> inputs;
  for (const Operand& part : b.get<std::vector<Operand>>(0)) {
    inputs.push_back(b.add("Unsqueeze", {b.value_of(part), b.constant(axis)}));
  }
  return b.add("Concat", std::move(inputs), {{"axis", axis[0]}});
}

// clang-format off
const std::map<std::string_view, Builder::Rule> kRules{
    {"conv2d", conv2d}, {"conv_transpose2d", conv_transpose2d}, {"linear", linear},
    {"batch_norm", batch_norm}, {"layer_norm", layer_norm}, {"group_norm", group_norm},
    {"scaled_dot_product_attention", attention},
    {"max_pool2d", max_pool2d}, {"avg_pool2d", avg_pool2d},
    {"adaptive_avg_pool2d", adaptive_avg_pool2d}, {"mean", mean}, {"sum", sum},
    {"linalg_vector_norm", vector_norm},
    {"upsample_nearest2d", upsample_nearest2d}, {"upsample_bilinear2d", upsample_bilinear2d},

    {"add", [](Builder& b) { return sum_or_difference(b, "Add"); }},
    {"sub", [](Builder& b) { return sum_or_difference(b, "Sub"); }},
    {"mul", [](Builder& b) { return b.add("Mul", {b.input(0), b.input(1)}); }},
    {"matmul", [](Builder& b) { return b.add("MatMul", {b.input(0), b.input(1)}); }},
    {"bmm", [](Builder& b) { return b.add("MatMul", {b.input(0), b.input(1)}); }},
    {"pow", [](Builder& b) { return b.add("Pow", {b.input(0), b.input(1)}); }},
    {"square", [](Builder& b) { return b.add("Mul", {b.input(0), b.input(0)}); }},
    {"sqrt", [](Builder& b) { return b.add("Sqrt", {b.input(0)}); }},
    {"rsqrt", [](Builder& b) { return b.add("Reciprocal", {b.add("Sqrt", {b.input(0)})}); }},
    {"exp", [](Builder& b) { return b.add("Exp", {b.input(0)}); }},
    {"neg", [](Builder& b) { return b.add("Neg", {b.input(0)}); }},
    {"addcmul", [](Builder& b) { return b.add("Add", {b.input(0), b.add("Mul", {b.add("Mul", {b.input(1), b.input(3)}), b.input(2)})}); }},
    {"div", divide},

    {"relu", [](Builder& b) { return b.add("Relu", {b.input(0)}); }},
    {"tanh", [](Builder& b) { return b.add("Tanh", {b.input(0)}); }},
    {"sigmoid", [](Builder& b) { return b.add("Sigmoid", {b.input(0)}); }},
    {"silu", [](Builder& b) { return b.add("Mul", {b.input(0), b.add("Sigmoid", {b.input(0)})}); }},
    {"hardswish", [](Builder& b) { return b.add("Mul", {b.input(0), hard_sigmoid(b)}); }},
    {"leaky_relu", [](Builder& b) { return b.add("LeakyRelu", {b.input(0)}, {{"alpha", b.number(1)}}); }},
    {"relu6", [](Builder& b) { return b.add("Clip", {b.input(0), b.constant(0.0F), b.constant(6.0F)}); }},
    {"softmax", [](Builder& b) { return b.add("Softmax", {b.input(0)}, {{"axis", b.get<int64_t>(1)}}); }},
    {"log_softmax", [](Builder& b) { return b.add("LogSoftmax", {b.input(0)}, {{"axis", b.get<int64_t>(1)}}); }},
    {"hardsigmoid", hard_sigmoid}, {"hardtanh", clamp}, {"clamp", clamp}, {"gelu", gelu},

    {"view", reshape}, {"reshape", reshape}, {"flatten", reshape}, {"squeeze", reshape},
    {"unsqueeze", reshape}, {"expand", expand}, {"expand_as", expand},
    {"unflatten", reshape}, {"view_as", reshape}, {"reshape_as", reshape},
    {"repeat_over_batch", repeat_over_batch}, {"roll", roll}, {"select", select},
    {"transpose", transpose}, {"cat", concatenate}, {"stack", stack},
    {"permute", [](Builder& b) { return b.add("Transpose", {b.input(0)}, {{"perm", axes_of(b.get<Integers>(1), b.self())}}); }},
    {"narrow", [](Builder& b) { return cut(b, 1); }},
    {"slice", [](Builder& b) { return cut(b, b.get<int64_t>(4)); }},
    {"constant_pad_nd", [](Builder& b) { return pad_with(b, 2); }}, {"pad", pad},

    {"dropout", dropout}, {"feature_dropout", dropout}, {"contiguous", unchanged},
    {"clone", unchanged}, {"detach", unchanged}, {"alias", unchanged}, {"to", unchanged},
    {"type_as", unchanged}};
// clang-format on

Builder::Rule rule_for(std::string_view name) {
  if (name.starts_with("aten::")) name.remove_prefix(6);
  if (name.ends_with('_')) name.remove_suffix(1);
  const auto found = kRules.find(name);
  if (found == kRules.end()) throw Untranslatable("");
  return found->second;
}

}  // namespace

onnx::Graph translate(const Trace& trace, const std::string& output_name) {
  GraphBuilder builder(trace);
  for (const Call& call : trace.calls) {
    try {
      builder.apply(rule_for(call.name), call);
    } catch (const Untranslatable& use) {
      const std::string how = *use.what() == '\0' ? "" : std::string(" ") + use.what();
      throw Error("cannot export the operator " + call.name + how,
                  "build the model from the operators that docs/deploy.md lists, or load its "
                  "weights in PyTorch and export it there");
    }
  }
  return builder.finish(trace.output, output_name);
}

}  // namespace ferry::detail
