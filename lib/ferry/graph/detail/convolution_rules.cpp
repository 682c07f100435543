// The patterns of convolutional networks, for the layers of ops/fused.h.
#include <algorithm>

#include <ferry/graph/detail/rules.h>
#include <ferry/ops/channel_gate.h>
#include <ferry/ops/pool.h>
#include <ferry/ops/transformer.h>

namespace ferry::graph {
namespace {

// Returns all but the tensors of a convolution that is the same along both axes.
std::optional<Convolution> geometry_of(const EditableGraph& graph, Id conv) {
  const auto stride = graph.side(conv, "stride");
  const auto padding = graph.side(conv, "padding");
  const auto dilation = graph.side(conv, "dilation");
  const auto groups = graph.number(conv, "groups");
  if (!graph.is(conv, "conv2d") || graph.rank(conv) != 4 || !stride || !padding || !dilation ||
      !groups) {
    return std::nullopt;
  }
  return Convolution{.stride = *stride,
                     .padding = *padding,
                     .dilation = *dilation,
                     .groups = static_cast<int64_t>(*groups)};
}

Convolution with_tensors(Convolution conv, const at::Tensor& weight, const at::Tensor& bias) {
  conv.weight = weight;
  conv.bias = bias;
  return conv;
}

bool is_max_pool(const EditableGraph& graph, Id pool, int kernel, int padding) {
  return graph.is(pool, "max_pool2d") && graph.rank(pool) == 4 &&
         graph.side(pool, "kernel_size") == kernel && graph.side(pool, "stride") == 2 &&
         graph.side(pool, "padding") == padding && graph.side(pool, "dilation") == 1;
}

Activation activation_of(const EditableGraph& graph, Id id) {
  if (graph.is(id, "relu")) return Activation::relu;
  if (graph.is(id, "silu")) return Activation::silu;
  return graph.is(id, "hardswish") ? Activation::hardswish : Activation::none;
}

// Takes the `add_` by which a BatchNorm counts its batches out of the graph, and returns the count.
Id take_batch_count(EditableGraph& graph, Id norm) {
  const std::vector<Id> order = graph.order();
  auto at = std::ranges::find(order, norm);
  if (at == order.begin()) return kNone;
  const Id step = *--at;
  const Id count = graph.input(step, "self");
  if (!graph.is(step, "add_") || graph[count].op != "tensor" || graph.rank(count) != 0 ||
      graph.number(step, "other") != 1 || graph.number(step, "alpha") != 1 ||
      !graph[step].users.empty() || graph[step].layer != graph[norm].layer) {
    return kNone;
  }
  graph.erase_if_unused(step);
  return count;
}

bool is_global_pool(const EditableGraph& graph, Id pool) {
  if (graph.rank(graph.input(pool, "self")) != 4) return false;
  if (graph.is(pool, "adaptive_avg_pool2d")) return graph.side(pool, "output_size") == 1;
  Integers axes = graph.integers(pool, "dim").value_or(Integers());
  for (int64_t& axis : axes) axis += axis < 0 ? 4 : 0;
  std::ranges::sort(axes);
  return graph.is(pool, "mean") && axes == Integers{2, 3} && !graph.has(pool, "dtype");
}

bool is_gate_convolution(const EditableGraph& graph, Id conv) {
  const std::optional<Convolution> geometry = geometry_of(graph, conv);
  const Integers& filters = graph.shape(graph.input(conv, "weight"));
  return geometry && graph.only_user(conv) != kNone && graph.has(conv, "bias") &&
         geometry->stride == 1 && geometry->padding == 0 && geometry->groups == 1 &&
         filters.size() == 4 && filters[2] == 1 && filters[3] == 1;
}

}  // namespace

// [conv2d] -> batch_norm -> [add] -> [relu, silu or hardswish] -> [max_pool2d].
void fuse_batch_norm(EditableGraph& graph, Id norm) {
  std::vector<Id> operands;
  for (const char* name : {"input", "weight", "bias", "running_mean", "running_var"}) {
    operands.push_back(graph.input(norm, name));
  }
  const auto momentum = graph.number(norm, "momentum");
  const auto eps = graph.number(norm, "eps");
  if (graph.rank(norm) != 4 || std::ranges::count(operands, kNone) > 0 || !momentum || !eps) return;
  const Id conv = operands[0];
  const auto geometry = graph.only_user(conv) == norm ? geometry_of(graph, conv) : std::nullopt;
  if (geometry) operands[0] = graph.input(conv, "input");

  Id last = norm;
  Id residual = kNone;
  if (const Id sum = graph.only_user(last); graph.is(sum, "add")) {
    const Id other = other_operand(graph, sum, last);
    if (graph.shape(other) == graph.shape(last)) std::tie(last, residual) = std::pair(sum, other);
  }
  Epilogue then{.activation = activation_of(graph, graph.only_user(last))};
  if (then.activation != Activation::none) last = graph.only_user(last);
  then.max_pool = then.activation == Activation::relu && residual == kNone &&
                  is_max_pool(graph, graph.only_user(last), 3, 1) &&
                  graph.number(graph.only_user(last), "ceil_mode") == 0;
  if (then.max_pool) last = graph.only_user(last);

  operands.insert(operands.end(), {take_batch_count(graph, norm), residual,
                                   geometry ? graph.input(conv, "weight") : kNone,
                                   geometry ? graph.input(conv, "bias") : kNone});
  const bool trains = graph.number(norm, "training") == 1;
  const Integers shape = graph.shape(last);
  const std::vector<Id> results =
      graph.add_layer(last, operands, {shape, shape}, [=](const Tensors& in, bool is_frozen) {
        const Normalization state{in[1],     in[2], in[3], in[4], in[5], trains && !is_frozen,
                                  *momentum, *eps};
        const Epilogue epilogue{in[6], then.activation, then.max_pool};
        const Features out =
            geometry
                ? convolve_normalize(in[0], with_tensors(*geometry, in[7], in[8]), state, epilogue)
                : normalize(in[0], state, epilogue);
        return Tensors{out.main, out.skip};
      });
  graph.set_layer(graph.input(results[0], "self"), graph[norm].layer);
  if (!graph[last].users.empty()) graph.redirect(graph[last].users.front(), last, results[0]);
  graph.replace(last, results[1]);
}

// x * gate(conv2d(activation(conv2d(the means of x)))), as in EfficientNet, MobileNetV3 and RegNet.
void fuse_squeeze_excite(EditableGraph& graph, Id product) {
  for (const char* side : {"self", "other"}) {
    const Id gate = graph.input(product, side);
    const Id features = other_operand(graph, product, gate);
    const Id expand = graph.input(gate, "self");
    const Id hidden = graph.input(expand, "input");
    const Id reduce = graph.input(hidden, "self");
    const Id pool = graph.input(reduce, "input");
    const GateActivations kinds{graph.is_private(hidden, "relu"),
                                graph.is_private(gate, "hardsigmoid")};
    const bool is_known = (kinds.relu || graph.is_private(hidden, "silu")) &&
                          (kinds.hard_sigmoid || graph.is_private(gate, "sigmoid"));
    if (!is_known || !is_gate_convolution(graph, expand) || !is_gate_convolution(graph, reduce) ||
        !is_global_pool(graph, pool) || graph.input(pool, "self") != features ||
        graph.shape(gate) != graph.shape(pool)) {
      continue;
    }
    const std::vector<Id> operands{features, graph.input(reduce, "weight"),
                                   graph.input(reduce, "bias"), graph.input(expand, "weight"),
                                   graph.input(expand, "bias")};
    const Layer layer = [kinds](const Tensors& in, bool /*is_frozen*/) {
      return Tensors{gate_channels(in[0], {in[1], in[2]}, {in[3], in[4]}, kinds)};
    };
    return graph.replace(product,
                         graph.add_layer(product, operands, {graph.shape(product)}, layer)[0]);
  }
}

void fuse_convolution(EditableGraph& graph, Id conv) {
  const std::optional<Convolution> geometry = geometry_of(graph, conv);
  const Id weight = graph.input(conv, "weight");
  if (!geometry || graph.rank(weight) != 4) return;
  const int64_t stride = geometry->stride;
  const bool makes_patches = stride > 1 && graph.shape(weight)[2] == stride &&
                             graph.shape(weight)[3] == stride && geometry->padding == 0 &&
                             geometry->dilation == 1 && geometry->groups == 1;
  const Layer layer = [=](const Tensors& in, bool /*is_frozen*/) {
    if (!makes_patches) return Tensors{convolve(in[0], with_tensors(*geometry, in[1], in[2]))};
    const at::Tensor rows = embed_patches(in[0], in[1]);
    return Tensors{
        (in[2].defined() ? rows.add(in[2].to(rows.dtype())) : rows).permute(kToChannelsFirst)};
  };
  const std::vector<Id> operands{graph.input(conv, "input"), weight, graph.input(conv, "bias")};
  graph.replace(conv, graph.add_layer(conv, operands, {graph.shape(conv)}, layer)[0]);
}

void fuse_global_pool(EditableGraph& graph, Id pool) {
  if (!is_global_pool(graph, pool)) return;
  const Layer layer = [keeps_axes = graph.rank(pool) == 4](const Tensors& in, bool /*is_frozen*/) {
    const at::Tensor means = global_average_pool(in[0]);
    return Tensors{keeps_axes ? means.unsqueeze(2).unsqueeze(3) : means};
  };
  graph.replace(pool,
                graph.add_layer(pool, {graph.input(pool, "self")}, {graph.shape(pool)}, layer)[0]);
}

void fuse_max_pool(EditableGraph& graph, Id pool) {
  const Id input = graph.input(pool, "self");
  if (!is_max_pool(graph, pool, 2, 0) || graph.rank(input) != 4) return;
  const bool is_even = graph.shape(input)[2] % 2 == 0 && graph.shape(input)[3] % 2 == 0;
  if (!is_even && graph.number(pool, "ceil_mode") != 1) return;
  const Layer layer = [](const Tensors& in, bool /*is_frozen*/) {
    return Tensors{max_pool_2x2(in[0])};
  };
  graph.replace(pool, graph.add_layer(pool, {input}, {graph.shape(pool)}, layer)[0]);
}

}  // namespace ferry::graph
