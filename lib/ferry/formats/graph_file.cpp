#include <ferry/formats/graph_file.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <zlib.h>

#include <cmath>

#include <ferry/base/error.h>
#include <ferry/base/files.h>

namespace ferry {
namespace {

constexpr int kGraphFormat = 1;
constexpr const char* kGraphKey = "ferry_graph";
constexpr const char* kGraphChecksumKey = "ferry_graph_crc32";
constexpr size_t kMaxGraphBytes = 64 << 20;
constexpr size_t kMaxGraphParts = 4'000'000;
constexpr size_t kMaxNodes = 50'000;
// The root, a graph, a node, its arguments, a list, and a result in it.
constexpr int kMaxGraphDepth = 6;
constexpr int64_t kMaxInputSide = 8192;
constexpr const char* kExportAgain = "write it with ferry.export_model(model, example, FILE)";

struct BadGraph : std::runtime_error {
  using std::runtime_error::runtime_error;
};

int64_t integer_between(const nlohmann::json& number, int64_t low, int64_t high) {
  const bool fits = number.is_number_integer() &&
                    !(number.is_number_unsigned() && number.get<uint64_t>() > INT64_MAX);
  if (!fits || number.get<int64_t>() < low || number.get<int64_t>() > high) {
    throw BadGraph("a number is out of its range");
  }
  return number.get<int64_t>();
}

const nlohmann::json& array_in(const nlohmann::json& object, const char* key) {
  if (!object.at(key).is_array()) throw BadGraph(fmt::format("`{}` is not a list", key));
  return object.at(key);
}

GraphValue parse_value(const nlohmann::json& value, int earlier_nodes) {
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return integer_between(value, INT64_MIN, INT64_MAX);
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  if (value.is_array()) {
    GraphList items;
    for (const auto& item : value) items.push_back(parse_value(item, earlier_nodes));
    return items;
  }
  if (value.contains("node")) {
    return NodeResult{static_cast<int>(integer_between(value.at("node"), 0, earlier_nodes - 1))};
  }
  // JSON has no way to write these.
  const std::string word = value.at("float");
  return word == "inf" ? HUGE_VAL : word == "-inf" ? -HUGE_VAL : std::nan("");
}

GraphNode parse_node(const nlohmann::json& entry, int earlier_nodes, const GraphFile& file) {
  GraphNode node{.op = entry.at("op"),
                 .overload = entry.value("overload", ""),
                 .layer = entry.value("layer", ""),
                 .without_gradient = entry.value("no_grad", false),
                 .without_autocast = entry.value("no_autocast", false),
                 .is_overwritten = entry.value("overwritten", false)};
  if (!graph_operators().contains(node.op)) {
    throw BadGraph(fmt::format("it calls `{:.60}`, which is not an allowed operator", node.op));
  }
  for (const auto& item : entry.at("args").items()) {
    node.args[item.key()] = parse_value(item.value(), earlier_nodes);
  }
  if (entry.contains("shape")) {
    for (const auto& size : array_in(entry, "shape")) {
      node.shape.push_back(integer_between(size, -1, INT32_MAX));
    }
  }
  if (node.op == "tensor" && !file.tensors.contains(entry.at("args").at("name"))) {
    throw BadGraph("it uses a tensor that it does not hold");
  }
  return node;
}

NodeList parse_nodes(const nlohmann::json& entries, const GraphFile& file) {
  if (entries.size() > kMaxNodes)
    throw BadGraph(fmt::format("a graph has over {} nodes", kMaxNodes));
  NodeList nodes;
  for (const auto& entry : entries) {
    nodes.push_back(parse_node(entry, static_cast<int>(nodes.size()), file));
  }
  if (nodes.empty() || nodes.back().op != "output") throw BadGraph("a graph has no output");
  return nodes;
}

void parse_roles(const nlohmann::json& entries, GraphFile& file) {
  using enum GraphFile::Role;
  static const std::map<std::string, GraphFile::Role> roles{{"parameter", parameter},
                                                            {"frozen", frozen_parameter},
                                                            {"buffer", buffer},
                                                            {"constant", constant}};
  std::set<std::string> named;
  for (const auto& entry : entries) {
    const std::string name = entry.at(0);
    const auto role = roles.find(entry.at(1));
    if (role == roles.end() || !file.tensors.contains(name) || !named.insert(name).second) {
      throw BadGraph("its list of tensors is wrong");
    }
    if (role->second == parameter && file.tensors.at(name).dtype != "F32") {
      throw BadGraph("a parameter is not float32");
    }
    file.roles.emplace_back(name, role->second);
  }
  if (named.size() != file.tensors.size()) throw BadGraph("its list of tensors is incomplete");
}

GraphFile parse_whole(std::string_view text, RawTensors tensors) {
  if (text.size() > kMaxGraphBytes) throw BadGraph("its graphs take more than 64 MiB");
  size_t parts = 0;
  const auto root = nlohmann::json::parse(text, [&](int depth, auto, auto&) {
    if (++parts > kMaxGraphParts || depth > kMaxGraphDepth)
      throw BadGraph("its graphs are too large");
    return true;
  });
  if (integer_between(root.at("format"), 1, INT32_MAX) > kGraphFormat) {
    throw BadGraph("it is from a newer Ferry");
  }
  GraphFile file{.mean = root.value("mean", std::vector<double>()),
                 .std = root.value("std", std::vector<double>()),
                 .takes_any_layout = root.value("any_layout", false),
                 .tensors = std::move(tensors)};
  for (size_t i = 0; i < file.input.size(); ++i) {
    file.input[i] = static_cast<int>(integer_between(root.at("input").at(i), 1, kMaxInputSide));
  }
  parse_roles(array_in(root, "tensors"), file);
  file.training = parse_nodes(array_in(root, "training"), file);
  file.evaluation = parse_nodes(array_in(root, "evaluation"), file);
  return file;
}

std::string crc32_of(std::string_view graphs, const RawTensors& tensors) {
  uLong sum = 0;
  const auto add = [&](std::string_view bytes) {
    if (!bytes.empty())
      sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  add(graphs);
  for (const auto& [name, tensor] : tensors) add(tensor.bytes);
  return std::to_string(sum);
}

}  // namespace

GraphFile parse_graphs(std::string_view json, RawTensors tensors, const std::string& shown) {
  std::string problem;
  try {
    return parse_whole(json, std::move(tensors));
  } catch (const BadGraph& error) {
    problem = error.what();
  } catch (const nlohmann::json::exception&) {
    problem = "its graphs are malformed";
  }
  throw InputError(fmt::format("cannot use the exported model {}: {}", shown, problem),
                   std::string(kExportAgain) + ", from the same release of Ferry");
}

GraphFile read_graph_file(const std::filesystem::path& file, const std::string& shown) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) {
    throw InputError("there is no exported model at " + file.string(),
                     "set model.file to where it is");
  }
  std::string bytes = read_file(file);
  if (bytes.starts_with("PK")) {
    throw InputError(shown + " is from torch.save, torch.jit or torch.export, and not from Ferry",
                     kExportAgain);
  }
  TensorFile content = parse_safetensors(std::move(bytes), shown);
  if (!content.metadata.contains(kGraphKey)) {
    throw InputError(shown + " has weights, but no graph",
                     std::string(kExportAgain) + "; a file of weights alone goes in model.weights");
  }
  const std::string& graphs = content.metadata[kGraphKey];
  if (content.metadata[kGraphChecksumKey] != crc32_of(graphs, content.tensors)) {
    throw InputError(shown + " does not match its checksum", "copy or export it again");
  }
  return parse_graphs(graphs, std::move(content.tensors), shown);
}

}  // namespace ferry
