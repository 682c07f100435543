// A graph of operators in the form that rules rewrite.
#pragma once

#include <ATen/core/Tensor.h>

#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <string_view>
#include <vector>

#include <ferry/formats/graph_file.h>

namespace ferry::graph {

using Id = int;
// Stands for an argument that is not a node's result. Every query takes it, and finds nothing.
constexpr Id kNone = -1;

using Integers = std::vector<int64_t>;
using Tensors = std::vector<at::Tensor>;

// One of Ferry's layers. Absent operands are undefined. `is_frozen` is set if its layer must act as
// in evaluation.
using Layer = std::function<Tensors(const Tensors& operands, bool is_frozen)>;

struct Node : GraphNode {
  // It is set where `op` is "fused", whose argument "operands" is a list.
  Layer run;
  // Once for each use.
  std::vector<Id> users;
  bool is_erased = false;
};

class EditableGraph {
 public:
  explicit EditableGraph(const NodeList& nodes);

  const Node& operator[](Id id) const { return id == kNone ? nothing_ : nodes_[id]; }
  // In the order in which they run.
  std::vector<Id> order() const;
  size_t id_count() const { return nodes_.size(); }

  // Whether it is that operator, and may be moved or merged with others.
  bool is(Id id, std::string_view op) const;
  // The same, and it has one user.
  bool is_private(Id id, std::string_view op) const { return is(id, op) && only_user(id) != kNone; }
  Id only_user(Id id) const;
  Id input(Id id, const std::string& argument) const;
  std::vector<Id> inputs(Id id) const;
  const Integers& shape(Id id) const { return (*this)[id].shape; }
  int64_t rank(Id id) const { return std::ssize(shape(id)); }

  // These return nothing if the argument is of another kind.
  std::optional<double> number(Id id, const std::string& argument) const;
  std::optional<Integers> integers(Id id, const std::string& argument) const;
  // Returns the value of a list whose one or two values are the same.
  std::optional<int64_t> side(Id id, const std::string& argument) const;
  bool has(Id id, const std::string& argument) const;
  bool says(Id id, const std::string& argument, std::string_view text) const;

  // New nodes run just before `place`.
  Id add(Id place, GraphNode node);
  // Returns a node for each of the layer's results, which have these shapes.
  std::vector<Id> add_layer(Id place, const std::vector<Id>& operands,
                            const std::vector<Integers>& shapes, Layer layer);
  Id add_permutation(Id place, Id value, const Integers& order);
  void set(Id id, const std::string& argument, GraphValue value);
  void set_shape(Id id, Integers shape) { nodes_[id].shape = std::move(shape); }
  void set_layer(Id id, std::string layer) { nodes_[id].layer = std::move(layer); }
  // Makes one user take `replacement` instead.
  void redirect(Id user, Id old, Id replacement);
  // Does that for every user, and erases what is then unused.
  void replace(Id old, Id replacement);
  void erase_if_unused(Id id);

 private:
  const GraphValue& argument(Id id, const std::string& name) const;
  void link(Id id, bool on);

  Node nothing_;
  std::deque<Node> nodes_;
  std::list<Id> order_;
  std::vector<std::list<Id>::iterator> places_;
};

GraphValue result_of(Id id);
GraphValue list_of(const Integers& integers);

}  // namespace ferry::graph
