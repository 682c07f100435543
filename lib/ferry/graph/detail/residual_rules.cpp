// The patterns around the residual stream of a transformer or a ConvNeXt. Ferry's layers take the
// channels last, so a stream that has them first goes through permutations, which only view it.
#include <algorithm>

#include <ferry/graph/detail/rules.h>
#include <ferry/ops/transformer.h>

namespace ferry::graph {
namespace {

// The nodes of `keep * scale * values`.
struct BranchNodes {
  Id values = kNone;
  Id scale = kNone;
  Id keep = kNone;
  // Whether the product has its channels first, though `values` has them last.
  bool is_permuted = false;
};

// Whether only that axis of a factor may have more than one value, and it has as many as `product`.
bool varies_only_along(const Integers& factor, const Integers& product, size_t axis) {
  if (factor.size() > product.size() || product.size() - factor.size() > axis) return false;
  for (size_t at = product.size() - factor.size(); at < product.size(); ++at) {
    if (factor[at + factor.size() - product.size()] != (at == axis ? product[at] : 1)) return false;
  }
  return true;
}

// If `value` is a product with a factor along that axis, moves it to the other operand.
Id take_factor(const EditableGraph& graph, Id& value, size_t axis) {
  if (!graph.is_private(value, "mul")) return kNone;
  for (const char* side : {"self", "other"}) {
    const Id factor = graph.input(value, side);
    const Id rest = other_operand(graph, value, factor);
    if (factor != kNone && graph.shape(rest) == graph.shape(value) &&
        varies_only_along(graph.shape(factor), graph.shape(value), axis)) {
      value = rest;
      return factor;
    }
  }
  return kNone;
}

BranchNodes branch_of(const EditableGraph& graph, Id product) {
  BranchNodes branch{product};
  branch.keep = take_factor(graph, branch.values, 0);
  Id inner = branch.values;
  const Id scale = graph.rank(product) == 4 ? take_factor(graph, inner, 1) : kNone;
  if (is_permutation(graph, inner, kToChannelsFirst) && graph.only_user(inner) != kNone) {
    return {graph.input(inner, "self"), scale, branch.keep, true};
  }
  branch.scale = take_factor(graph, branch.values, graph.rank(product) - 1);
  return branch;
}

// Takes the bias out of the layer that made these rows, for their one user to add.
Id take_bias(EditableGraph& graph, Id rows) {
  const bool is_permuted =
      is_permutation(graph, rows, kToChannelsLast) && graph.only_user(rows) != kNone;
  const Id layer = is_permuted ? graph.input(rows, "self") : rows;
  if (!graph.is_private(layer, is_permuted ? "conv2d" : "linear")) return kNone;
  const Id bias = graph.input(layer, "bias");
  graph.set(layer, "bias", {});
  return bias;
}

bool is_plain_layer_norm(const EditableGraph& graph, Id norm) {
  return graph.is(norm, "layer_norm") && graph.rank(norm) >= 2 && graph.has(norm, "weight") &&
         graph.has(norm, "bias") && graph.number(norm, "eps") &&
         graph.integers(norm, "normalized_shape") == Integers{graph.shape(norm).back()};
}

// Returns a LayerNorm of the sum's channels. It may read them through one view.
Id layer_norm_after(const EditableGraph& graph, Id sum, bool is_permuted) {
  for (const Id user : graph[sum].users) {
    if (!is_permuted && is_plain_layer_norm(graph, user) && graph.input(user, "input") == sum)
      return user;
    const bool keeps_rows = is_permuted ? is_permutation(graph, user, kToChannelsLast)
                                        : is_reshape(graph, user) && graph.rank(user) >= 2 &&
                                              graph.shape(user).back() == graph.shape(sum).back();
    for (const Id norm : keeps_rows ? graph[user].users : std::vector<Id>()) {
      if (is_plain_layer_norm(graph, norm) && graph.input(norm, "input") == user) return norm;
    }
  }
  return kNone;
}

// The fused layer runs before the LayerNorm did, so its parameters must not be computed later.
bool has_stored_parameters(const EditableGraph& graph, Id norm) {
  return graph[graph.input(norm, "weight")].op == "tensor" &&
         graph[graph.input(norm, "bias")].op == "tensor";
}

Id first_user(const EditableGraph& graph, Id id) {
  const std::vector<Id> order = graph.order();
  return *std::ranges::find_first_of(order, graph[id].users);
}

// Returns the stream as rows in full precision. Where it begins, its other users keep 16 bits.
Id rows_of_stream(EditableGraph& graph, Id stream, Id sum, bool is_permuted) {
  const bool is_view = is_permuted && is_permutation(graph, stream, kToChannelsFirst);
  const Id inner = is_view ? graph.input(stream, "self") : stream;
  if (graph[inner].op == "item" && graph[graph.input(inner, "self")].op == "fused") {
    return is_view || !is_permuted ? inner : graph.add_permutation(sum, stream, kToChannelsLast);
  }
  const Id place = first_user(graph, stream);
  const std::vector<Id> users = graph[stream].users;
  const bool has_own_bias = graph.is(stream, is_permuted ? "conv2d" : "linear");
  const Id bias = has_own_bias ? graph.input(stream, "bias") : kNone;
  if (has_own_bias) graph.set(stream, "bias", {});
  const Id rows = is_permuted ? graph.add_permutation(place, stream, kToChannelsLast) : stream;
  const Integers shape = graph.shape(rows);
  const std::vector<Id> results = graph.add_layer(
      place, {rows, bias}, {shape, shape}, [](const Tensors& in, bool /*is_frozen*/) {
        const Features out = add_branch({}, {in[0], in[1]});
        return Tensors{out.main, out.skip};
      });
  const Id main =
      is_permuted ? graph.add_permutation(place, results[0], kToChannelsFirst) : results[0];
  for (const Id user : users) graph.redirect(user, stream, main);
  return results[1];
}

at::Tensor as_vector(const at::Tensor& factors) {
  if (!factors.defined()) return factors;
  return factors.flatten().to(c10::promoteTypes(factors.scalar_type(), at::kFloat));
}

// Autocast would narrow the sum for these anyway.
bool wants_16_bits(const EditableGraph& graph, Id user) {
  return graph.is(user, "conv2d") || graph.is(user, "linear");
}

}  // namespace

// stream + [keep] * [scale] * (values + [bias]) -> [layer_norm].
void fuse_residual(EditableGraph& graph, Id sum) {
  Id product = graph.input(sum, "other");
  Id stream = other_operand(graph, sum, product);
  if (graph.rank(sum) < 3 || graph.shape(product) != graph.shape(sum) ||
      graph.shape(stream) != graph.shape(sum) || product == stream) {
    return;
  }
  if (graph.only_user(product) == kNone ||
      (graph.only_user(stream) != kNone && graph.is(branch_of(graph, stream).values, "linear"))) {
    std::swap(product, stream);
  }
  if (graph.only_user(product) == kNone) return;
  const BranchNodes branch = branch_of(graph, product);
  Id norm = layer_norm_after(graph, sum, branch.is_permuted);
  if (!has_stored_parameters(graph, norm)) norm = kNone;
  if (norm == kNone && !graph.is(branch.values, "linear")) return;

  const Id bias = take_bias(graph, branch.values);
  const std::vector<Id> operands{rows_of_stream(graph, stream, sum, branch.is_permuted),
                                 branch.values,
                                 bias,
                                 branch.scale,
                                 branch.keep,
                                 graph.input(norm, "weight"),
                                 graph.input(norm, "bias")};
  const Layer layer = [eps = graph.number(norm, "eps")](const Tensors& in, bool /*is_frozen*/) {
    const Branch added{in[1], in[2], as_vector(in[3]), as_vector(in[4])};
    const Features out =
        eps ? add_layer_norm(in[0], added, {in[5], in[6], *eps}) : add_branch(in[0], added);
    return Tensors{out.main, out.skip};
  };
  const Integers shape = graph.shape(branch.values);
  std::vector<Id> results = graph.add_layer(sum, operands, {shape, shape}, layer);
  for (Id& result : results) {
    if (branch.is_permuted) result = graph.add_permutation(sum, result, kToChannelsFirst);
  }
  if (norm == kNone) {
    for (const Id user : std::vector(graph[sum].users)) {
      if (wants_16_bits(graph, user)) graph.redirect(user, sum, results[0]);
    }
  } else if (const Id view = graph.input(norm, "input"); view == sum) {
    graph.replace(norm, results[0]);
  } else {
    const Id same_view = graph.add(norm, graph[view]);
    graph.redirect(same_view, sum, results[0]);
    graph.replace(norm, same_view);
  }
  graph.replace(sum, results[1]);
}

// [linear or conv2d with a bias] -> layer_norm.
void fuse_layer_norm(EditableGraph& graph, Id norm) {
  if (!is_plain_layer_norm(graph, norm)) return;
  const Id rows = graph.input(norm, "input");
  const std::vector<Id> operands{rows, take_bias(graph, rows), graph.input(norm, "weight"),
                                 graph.input(norm, "bias")};
  const Layer layer = [eps = *graph.number(norm, "eps")](const Tensors& in, bool /*is_frozen*/) {
    return Tensors{bias_layer_norm(in[0], in[1], {in[2], in[3], eps})};
  };
  graph.replace(norm, graph.add_layer(norm, operands, {graph.shape(norm)}, layer)[0]);
}

}  // namespace ferry::graph
