// Writes ONNX models of operator set 17.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include <ferry/formats/safetensors.h>

namespace ferry::onnx {

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>>;
using Attributes = std::map<std::string, Attribute>;

struct Node {
  std::string type;
  // An empty name leaves out an optional input.
  std::vector<std::string> inputs;
  std::string output;
  Attributes attributes;

  bool operator==(const Node&) const = default;
};

// A float32 tensor. Its first dimension, the batch, is free and is not in `sample_shape`.
struct Port {
  std::string name;
  std::vector<int64_t> sample_shape;
  // Then it is int64 instead, with one more free dimension for the tokens.
  bool holds_tokens = false;
};

struct Graph {
  std::vector<Port> inputs;
  Port output;
  // Each after those that it reads.
  std::vector<Node> nodes;
  RawTensors constants;
  std::map<std::string, std::string> metadata;
};

// The bytes of a .onnx file.
std::string serialize(const Graph& content);

}  // namespace ferry::onnx
