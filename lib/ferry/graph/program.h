#pragma once

#include <map>
#include <memory>
#include <string>

#include <ferry/graph/editable_graph.h>
#include <ferry/tensor/model.h>

namespace ferry::graph {

// Runs a graph node by node, with ordinary autograd.
class Program {
 public:
  // An operator that this libtorch lacks is an InputError that names `shown`, as is a failure of
  // `run`.
  Program(EditableGraph graph, std::string shown);
  ~Program();

  // Those layers then act as in evaluation: BatchNorm keeps its statistics, and dropout is off.
  void freeze(const detail::NameTest& is_frozen);

  Tensors run(const at::Tensor& input, const std::map<std::string, at::Tensor>& tensors,
              at::ScalarType float_type) const;

 private:
  struct Step;

  const EditableGraph graph_;
  const std::string shown_;
  std::vector<Step> steps_;
};

}  // namespace ferry::graph
