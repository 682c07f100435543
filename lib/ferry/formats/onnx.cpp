#include <ferry/formats/onnx.h>

#include <protozero/pbf_writer.hpp>

#include <ferry/base/error.h>

namespace ferry::onnx {
namespace {
using Writer = protozero::pbf_writer;

constexpr int64_t kOperatorSet = 17;
// The one that came with that set.
constexpr int64_t kFileVersion = 8;
// Protocol Buffers' limit of 2 GiB, less room for the nodes.
constexpr uint64_t kMaxConstantBytes = uint64_t{2000} << 20;

// Field numbers, from onnx.proto.
// clang-format off
namespace model { enum : uint32_t { ir_version = 1, producer_name = 2, graph = 7, opset_import = 8, metadata_props = 14 }; }
namespace opset { enum : uint32_t { domain = 1, version = 2 }; }
namespace entry { enum : uint32_t { key = 1, value = 2 }; }
namespace graph { enum : uint32_t { node = 1, name = 2, initializer = 5, input = 11, output = 12 }; }
namespace node { enum : uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5 }; }
namespace attribute { enum : uint32_t { name = 1, f = 2, i = 3, s = 4, ints = 8, type = 20 }; }
namespace tensor { enum : uint32_t { dims = 1, data_type = 2, name = 8, raw_data = 9 }; }
namespace value_info { enum : uint32_t { name = 1, type = 2 }; }
namespace type { enum : uint32_t { tensor_type = 1, elem_type = 1, shape = 2 }; }
namespace shape { enum : uint32_t { dim = 1, dim_value = 1, dim_param = 2 }; }
// clang-format on

enum AttributeType : int32_t { kOneFloat = 1, kOneInt = 2, kOneString = 3, kInts = 7 };
enum DataType : int32_t { kFloat32 = 1, kInt64 = 7 };

void write_attribute(Writer out, const std::string& name, const Attribute& value) {
  out.add_string(attribute::name, name);
  if (const auto* number = std::get_if<float>(&value)) {
    out.add_float(attribute::f, *number);
    out.add_enum(attribute::type, kOneFloat);
  } else if (const auto* count = std::get_if<int64_t>(&value)) {
    out.add_int64(attribute::i, *count);
    out.add_enum(attribute::type, kOneInt);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    out.add_bytes(attribute::s, *text);
    out.add_enum(attribute::type, kOneString);
  } else {
    for (const int64_t item : std::get<std::vector<int64_t>>(value)) {
      out.add_int64(attribute::ints, item);
    }
    out.add_enum(attribute::type, kInts);
  }
}

void write_node(Writer out, const Node& content) {
  for (const std::string& input : content.inputs) out.add_string(node::input, input);
  out.add_string(node::output, content.output);
  out.add_string(node::name, "/" + content.output);
  out.add_string(node::op_type, content.type);
  for (const auto& [name, value] : content.attributes) {
    write_attribute({out, node::attribute}, name, value);
  }
}

void write_constant(Writer out, const std::string& name, const RawTensor& content) {
  if (content.dtype != "F32" && content.dtype != "I64") {
    throw Error("cannot export " + name + ", which is of type " + content.dtype,
                "only float32 models can be exported");
  }
  for (const int64_t size : content.shape) out.add_int64(tensor::dims, size);
  out.add_int32(tensor::data_type, content.dtype == "F32" ? kFloat32 : kInt64);
  out.add_string(tensor::name, name);
  out.add_bytes(tensor::raw_data, content.bytes.data(), content.bytes.size());
}

void write_port(Writer out, const Port& port) {
  out.add_string(value_info::name, port.name);
  Writer any_type(out, value_info::type);
  Writer tensor_type(any_type, type::tensor_type);
  tensor_type.add_int32(type::elem_type, port.holds_tokens ? kInt64 : kFloat32);
  Writer sizes(tensor_type, type::shape);
  Writer(sizes, shape::dim).add_string(shape::dim_param, "batch");
  if (port.holds_tokens) Writer(sizes, shape::dim).add_string(shape::dim_param, "tokens");
  for (const int64_t size : port.sample_shape) {
    Writer(sizes, shape::dim).add_int64(shape::dim_value, size);
  }
}

void write_graph(Writer out, const Graph& content) {
  for (const Node& item : content.nodes) write_node({out, graph::node}, item);
  out.add_string(graph::name, "model");
  for (const auto& [name, constant] : content.constants) {
    write_constant({out, graph::initializer}, name, constant);
  }
  for (const Port& input : content.inputs) write_port({out, graph::input}, input);
  write_port({out, graph::output}, content.output);
}

}  // namespace

std::string serialize(const Graph& content) {
  uint64_t constant_bytes = 0;
  for (const auto& [name, constant] : content.constants) constant_bytes += constant.bytes.size();
  if (constant_bytes > kMaxConstantBytes) throw Error("an ONNX file cannot hold 2 GiB of weights");

  std::string bytes;
  bytes.reserve(constant_bytes + (1 << 20));
  Writer out(bytes);
  out.add_int64(model::ir_version, kFileVersion);
  out.add_string(model::producer_name, "ferry");
  write_graph({out, model::graph}, content);
  {
    Writer operators(out, model::opset_import);
    operators.add_string(opset::domain, "");
    operators.add_int64(opset::version, kOperatorSet);
  }
  for (const auto& [key, value] : content.metadata) {
    Writer property(out, model::metadata_props);
    property.add_string(entry::key, key);
    property.add_string(entry::value, value);
  }
  return bytes;
}

}  // namespace ferry::onnx
