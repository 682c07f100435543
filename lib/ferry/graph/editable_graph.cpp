#include <ferry/graph/editable_graph.h>

#include <algorithm>

namespace ferry::graph {
namespace {

// `Value` is a GraphValue, which may be const.
template <class Value, class Visit>
void for_each_result(Value& value, const Visit& visit) {
  if (value.template as<NodeResult>() != nullptr) {
    visit(std::get<NodeResult>(value));
  } else if (value.template as<GraphList>() != nullptr) {
    for (auto& item : std::get<GraphList>(value)) for_each_result(item, visit);
  }
}

}  // namespace

GraphValue result_of(Id id) { return id == kNone ? GraphValue() : GraphValue(NodeResult{id}); }

GraphValue list_of(const Integers& integers) { return GraphList(integers.begin(), integers.end()); }

EditableGraph::EditableGraph(const NodeList& nodes) {
  for (const GraphNode& node : nodes) add(kNone, node);
}

std::vector<Id> EditableGraph::order() const { return {order_.begin(), order_.end()}; }

bool EditableGraph::is(Id id, std::string_view op) const {
  const Node& node = (*this)[id];
  if (node.op != op || node.is_erased || node.without_gradient || node.without_autocast)
    return false;
  return !node.is_overwritten &&
         std::ranges::none_of(inputs(id), [&](Id input) { return nodes_[input].is_overwritten; });
}

Id EditableGraph::only_user(Id id) const {
  const std::vector<Id>& users = (*this)[id].users;
  return users.size() == 1 ? users[0] : kNone;
}

const GraphValue& EditableGraph::argument(Id id, const std::string& name) const {
  static const GraphValue absent;
  const auto found = (*this)[id].args.find(name);
  return found == (*this)[id].args.end() ? absent : found->second;
}

Id EditableGraph::input(Id id, const std::string& name) const {
  const auto* result = argument(id, name).as<NodeResult>();
  return result != nullptr ? result->node : kNone;
}

std::vector<Id> EditableGraph::inputs(Id id) const {
  std::vector<Id> ids;
  for (const auto& [name, value] : (*this)[id].args) {
    for_each_result(value, [&](const NodeResult& result) { ids.push_back(result.node); });
  }
  return ids;
}

std::optional<double> EditableGraph::number(Id id, const std::string& name) const {
  const GraphValue& value = argument(id, name);
  if (const auto* real = value.as<double>()) return *real;
  if (const auto* integer = value.as<int64_t>()) return static_cast<double>(*integer);
  if (const auto* flag = value.as<bool>()) return *flag ? 1 : 0;
  return std::nullopt;
}

std::optional<Integers> EditableGraph::integers(Id id, const std::string& name) const {
  const auto* list = argument(id, name).as<GraphList>();
  if (list == nullptr) return std::nullopt;
  Integers values;
  for (const GraphValue& item : *list) {
    if (item.as<int64_t>() == nullptr) return std::nullopt;
    values.push_back(*item.as<int64_t>());
  }
  return values;
}

std::optional<int64_t> EditableGraph::side(Id id, const std::string& name) const {
  const std::optional<Integers> values = integers(id, name);
  if (!values || values->empty() || values->size() > 2 || values->front() != values->back()) {
    return std::nullopt;
  }
  return values->front();
}

bool EditableGraph::has(Id id, const std::string& name) const {
  return argument(id, name).as<std::monostate>() == nullptr;
}

bool EditableGraph::says(Id id, const std::string& name, std::string_view text) const {
  const auto* found = argument(id, name).as<std::string>();
  return found != nullptr && *found == text;
}

void EditableGraph::link(Id id, bool on) {
  for (const Id input : inputs(id)) {
    std::vector<Id>& users = nodes_[input].users;
    if (on) {
      users.push_back(id);
    } else {
      users.erase(std::ranges::find(users, id));
    }
  }
}

Id EditableGraph::add(Id place, GraphNode node) {
  const auto id = static_cast<Id>(nodes_.size());
  nodes_.push_back({std::move(node)});
  places_.push_back(order_.insert(place == kNone ? order_.end() : places_[place], id));
  link(id, true);
  return id;
}

std::vector<Id> EditableGraph::add_layer(Id place, const std::vector<Id>& operands,
                                         const std::vector<Integers>& shapes, Layer layer) {
  GraphList list;
  for (const Id operand : operands) list.push_back(result_of(operand));
  const Id fused =
      add(place, {.op = "fused", .args = {{"operands", list}}, .layer = nodes_[place].layer});
  nodes_[fused].run = std::move(layer);
  std::vector<Id> results;
  results.reserve(shapes.size());
  for (const Integers& shape : shapes) {
    const GraphValue index = static_cast<int64_t>(results.size());
    results.push_back(add(
        place,
        {.op = "item", .args = {{"self", result_of(fused)}, {"index", index}}, .shape = shape}));
  }
  return results;
}

Id EditableGraph::add_permutation(Id place, Id value, const Integers& order) {
  Integers permuted;
  for (const int64_t dimension : order) permuted.push_back(shape(value).at(dimension));
  return add(place, {.op = "permute",
                     .args = {{"self", result_of(value)}, {"dims", list_of(order)}},
                     .shape = permuted});
}

void EditableGraph::set(Id id, const std::string& name, GraphValue value) {
  link(id, false);
  nodes_[id].args[name] = std::move(value);
  link(id, true);
}

void EditableGraph::redirect(Id user, Id old, Id replacement) {
  link(user, false);
  for (auto& [name, value] : nodes_[user].args) {
    for_each_result(value, [&](NodeResult& result) {
      if (result.node == old) result.node = replacement;
    });
  }
  link(user, true);
}

void EditableGraph::replace(Id old, Id replacement) {
  for (const Id user : std::vector(nodes_[old].users)) redirect(user, old, replacement);
  erase_if_unused(old);
}

void EditableGraph::erase_if_unused(Id id) {
  for (std::vector<Id> pending{id}; !pending.empty();) {
    const Id next = pending.back();
    pending.pop_back();
    Node& node = nodes_[next];
    // A later rule may want a stored tensor, and what is written in place has other readers.
    const bool stays = node.op == "tensor" || (next != id && node.op.ends_with('_'));
    if (node.is_erased || !node.users.empty() || stays) continue;
    link(next, false);
    node.is_erased = true;
    order_.erase(places_[next]);
    for (const Id input : inputs(next)) pending.push_back(input);
  }
}

}  // namespace ferry::graph
