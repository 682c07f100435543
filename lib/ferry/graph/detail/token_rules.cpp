// The patterns of transformers, other than those around the residual stream.
#include <algorithm>
#include <cmath>
#include <set>

#include <ferry/graph/detail/rules.h>
#include <ferry/ops/transformer.h>

namespace ferry::graph {
namespace {

// Of N x tokens x C.
bool takes_each_token_alone(const EditableGraph& graph, Id id) {
  if (graph.rank(id) != 3) return false;
  if (graph.is(id, "layer_norm"))
    return graph.integers(id, "normalized_shape") == Integers{graph.shape(id)[2]};
  return graph.is(id, "linear") || graph.is(id, "gelu") || graph.is(id, "add") ||
         graph.is(id, "mul");
}

bool swaps_tokens_and_heads(const EditableGraph& graph, Id id) {
  if (is_permutation(graph, id, {0, 2, 1, 3})) return true;
  const std::set axes{graph.number(id, "dim0"), graph.number(id, "dim1")};
  return graph.is(id, "transpose") && axes == std::set<std::optional<double>>{1, 2};
}

// Returns the N x tokens x 3C tensor from which the queries, keys and values were all cut.
Id packed_source(const EditableGraph& graph, Id attention) {
  const Id parts = graph.input(graph.input(attention, "query"), "self");
  int index = 0;
  for (const char* name : {"query", "key", "value"}) {
    const Id part = graph.input(attention, name);
    if (!graph.is_private(part, "item") || graph.input(part, "self") != parts ||
        graph.number(part, "index") != index++) {
      return kNone;
    }
  }
  const Id permuted = graph.input(parts, "self");
  const Id split = graph.input(permuted, "self");
  const Id source = graph.input(split, "self");
  const Integers& heads = graph.shape(attention);
  const bool fits = graph.is(parts, "unbind") && graph.number(parts, "dim") == 0 &&
                    is_permutation(graph, permuted, {2, 0, 3, 1, 4}) && is_reshape(graph, split) &&
                    graph.shape(split) == Integers{heads[0], heads[2], 3, heads[1], heads[3]} &&
                    graph.shape(source) == Integers{heads[0], heads[2], 3 * heads[1] * heads[3]};
  return fits ? source : kNone;
}

}  // namespace

// Where only one token is read at the end, the layers after the last attention skip the others.
void narrow_early(EditableGraph& graph, Id select) {
  const Id source = graph.input(select, "self");
  const auto index = graph.number(select, "index");
  if (graph.rank(source) != 3 || graph.number(select, "dim") != 1 || !index) return;
  const int64_t tokens = graph.shape(source)[1];
  const auto has_tokens = [&](Id id) {
    return graph.rank(id) >= 2 && graph.shape(id).end()[-2] == tokens;
  };
  std::set<Id> narrowed{select};
  const std::vector<Id> order = graph.order();
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const std::vector<Id>& users = graph[*id].users;
    if (!users.empty() && takes_each_token_alone(graph, *id) && has_tokens(*id) &&
        std::ranges::all_of(users, [&](Id user) { return narrowed.contains(user); })) {
      narrowed.insert(*id);
    }
  }
  if (tokens <= 1 || !narrowed.contains(source)) return;

  narrowed.erase(select);
  for (const Id id : narrowed) {
    for (const char* name : {"input", "self", "other"}) {
      const Id operand = graph.input(id, name);
      if (narrowed.contains(operand) || !has_tokens(operand)) continue;
      Integers shape = graph.shape(operand);
      shape.end()[-2] = 1;
      const GraphNode cut{.op = "narrow",
                          .args = {{"self", result_of(operand)},
                                   {"dim", int64_t{-2}},
                                   {"start", static_cast<int64_t>(*index)},
                                   {"length", int64_t{1}}},
                          .shape = shape};
      graph.set(id, name, result_of(graph.add(id, cut)));
    }
    graph.set_shape(id, {graph.shape(id)[0], 1, graph.shape(id)[2]});
  }
  graph.set(select, "index", int64_t{0});
}

// One linear layer's result is cut into heads of queries, keys and values, and the heads are
// joined.
void fuse_attention(EditableGraph& graph, Id attention) {
  const Integers heads = graph.shape(attention);
  if (heads.size() != 4 || graph.has(attention, "attn_mask") ||
      graph.number(attention, "dropout_p") != 0 || graph.number(attention, "is_causal") != 0) {
    return;
  }
  const double usual_scale = 1 / std::sqrt(static_cast<double>(heads[3]));
  const Id swapped = graph.only_user(attention);
  const Id joined = graph.only_user(swapped);
  const Id source = packed_source(graph, attention);
  if (std::abs(graph.number(attention, "scale").value_or(usual_scale) - usual_scale) > 1e-12 ||
      source == kNone || !swaps_tokens_and_heads(graph, swapped) || !is_reshape(graph, joined) ||
      graph.shape(joined) != Integers{heads[0], heads[2], heads[1] * heads[3]}) {
    return;
  }
  const Layer layer = [count = heads[1]](const Tensors& in, bool /*is_frozen*/) {
    return Tensors{self_attention(in[0], count)};
  };
  graph.replace(joined, graph.add_layer(joined, {source}, {graph.shape(joined)}, layer)[0]);
}

// linear -> gelu.
void fuse_gelu(EditableGraph& graph, Id gelu) {
  const Id linear = graph.input(gelu, "self");
  const Id bias = graph.input(linear, "bias");
  if (!graph.is_private(linear, "linear") || bias == kNone ||
      !graph.says(gelu, "approximate", "none"))
    return;
  graph.set(linear, "bias", {});
  const Layer layer = [](const Tensors& in, bool /*is_frozen*/) {
    return Tensors{bias_gelu(in[0], in[1])};
  };
  graph.replace(gelu, graph.add_layer(gelu, {linear, bias}, {graph.shape(gelu)}, layer)[0]);
}

void fuse_linear(EditableGraph& graph, Id linear) {
  const std::vector<Id> operands{graph.input(linear, "input"), graph.input(linear, "weight"),
                                 graph.input(linear, "bias")};
  const Layer layer = [](const Tensors& in, bool /*is_frozen*/) {
    return Tensors{linear_layer(in[0], in[1], in[2])};
  };
  graph.replace(linear, graph.add_layer(linear, operands, {graph.shape(linear)}, layer)[0]);
}

}  // namespace ferry::graph
