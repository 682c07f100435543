// A forward pass as the list of ATen operators that it called, without libtorch's types.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <ferry/formats/onnx.h>

namespace ferry::detail {

// A tensor. Each value has its own name: an operator that works in place gives a new one.
struct Operand {
  std::string name;
  std::vector<int64_t> shape;
  // Of a constant, which is stored as float32 all the same.
  bool is_boolean = false;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
};

// Booleans are integers. None, an undefined tensor and the rest are empty.
using Argument = std::variant<std::monostate, Operand, std::vector<Operand>, int64_t, double,
                              std::vector<int64_t>, std::string>;

struct Call {
  // Such as "aten::relu_".
  std::string name;
  // In the order of the operator's schema, defaults included.
  std::vector<Argument> arguments;
  // Nameless unless the operator returned one float32 tensor.
  Operand result;
};

struct Trace {
  Operand input;
  Operand output;
  // Only those that depend on the input.
  std::vector<Call> calls;
  // Weights under their own names, and whatever else the calls read.
  RawTensors constants;
};

// Throws an Error that names any operator with no counterpart.
onnx::Graph translate(const Trace& trace, const std::string& output_name);

}  // namespace ferry::detail
