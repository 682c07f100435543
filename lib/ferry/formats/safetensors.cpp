#include <ferry/formats/safetensors.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

#include <ferry/base/error.h>
#include <ferry/base/escape.h>
#include <ferry/base/files.h>
#include <ferry/formats/checksum.h>

namespace ferry {
namespace {
using Json = nlohmann::json;

constexpr size_t kMaxTensors = 200'000;
constexpr size_t kMaxDimensions = 16;
// Parsed JSON takes memory by its parts, not by its bytes. The bytes have no limit, because a
// checkpoint's metadata grows with the length of the run.
constexpr size_t kMaxHeaderParts = kMaxTensors * (kMaxDimensions + 16);
// The root, a tensor, its shape.
constexpr int kMaxHeaderDepth = 3;

struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

uint64_t element_bytes(const std::string& dtype) {
  static const std::map<std::string, uint64_t> sizes{
      {"F64", 8},  {"I64", 8}, {"U64", 8}, {"F32", 4}, {"I32", 4}, {"U32", 4}, {"F16", 2},
      {"BF16", 2}, {"I16", 2}, {"U16", 2}, {"I8", 1},  {"U8", 1},  {"BOOL", 1}};
  const auto found = sizes.find(dtype);
  if (found == sizes.end())
    throw Malformed("the type " + dtype.substr(0, 20) + " is not supported");
  return found->second;
}

uint64_t count_in(const Json& number) {
  if (!number.is_number_unsigned()) throw Malformed("a size or offset is not a count");
  return number.get<uint64_t>();
}

RawTensor parse_entry(const std::string& name, const Json& entry, std::string_view data) {
  RawTensor tensor{.dtype = entry.at("dtype").get<std::string>()};
  const Json& shape = entry.at("shape");
  if (!shape.is_array() || shape.size() > kMaxDimensions) {
    throw Malformed(fmt::format("{} has no shape of up to {} sizes", name, kMaxDimensions));
  }
  int64_t span = static_cast<int64_t>(element_bytes(tensor.dtype));
  bool empty = false;
  for (const Json& item : shape) {
    const uint64_t size = count_in(item);
    empty = empty || size == 0;
    if (__builtin_mul_overflow(span, std::max<uint64_t>(size, 1), &span)) {
      throw Malformed(name + " is impossibly large");
    }
    tensor.shape.push_back(static_cast<int64_t>(size));
  }
  const uint64_t begin = count_in(entry.at("data_offsets").at(0));
  const uint64_t end = count_in(entry.at("data_offsets").at(1));
  if (begin > end || end > data.size()) throw Malformed("it ends before the data of " + name);
  if (end - begin != static_cast<uint64_t>(empty ? 0 : span)) {
    throw Malformed(fmt::format("the shape of {} does not fit its {} bytes", name, end - begin));
  }
  tensor.bytes = data.substr(begin, end - begin);
  return tensor;
}

TensorFile parse(const std::shared_ptr<const std::string>& content) {
  uint64_t header_bytes = 0;
  if (content->size() < sizeof header_bytes) throw Malformed("it has no header");
  std::memcpy(&header_bytes, content->data(), sizeof header_bytes);
  const std::string_view rest = std::string_view(*content).substr(sizeof header_bytes);
  if (header_bytes > rest.size()) throw Malformed("its header is longer than the file");
  size_t parts = 0;
  const Json header = Json::parse(rest.substr(0, header_bytes), [&](int depth, auto, auto&) {
    if (++parts > kMaxHeaderParts) throw Malformed("its header has too many entries");
    if (depth > kMaxHeaderDepth) throw Malformed("its header nests too deeply");
    return true;
  });
  if (!header.is_object()) throw Malformed("its header is not a JSON object");

  TensorFile file;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") {
      if (!item.value().is_null()) item.value().get_to(file.metadata);
    } else {
      RawTensor& tensor = file.tensors[item.key()];
      tensor = parse_entry(item.key(), item.value(), rest.substr(header_bytes));
      tensor.owner = content;
    }
  }
  return file;
}

}  // namespace

RawTensors under_prefix(const RawTensors& tensors, const std::string& prefix) {
  RawTensors chosen;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) chosen[name.substr(prefix.size())] = tensor;
  }
  return chosen;
}

TensorFile parse_safetensors(std::string content, const std::string& shown) {
  std::string problem;
  try {
    TensorFile file = parse(std::make_shared<const std::string>(std::move(content)));
    verify_checksum(file, shown);
    return file;
  } catch (const Malformed& error) {
    problem = error.what();
  } catch (const Json::exception&) {
    problem = "its header is malformed";
  }
  throw InputError(fmt::format("{} is not a sound safetensors file: {}", shown, problem),
                   "download or save it again; in a run folder, --resume writes it again");
}

TensorFile read_safetensors(const std::filesystem::path& file) {
  return parse_safetensors(read_file(file), file.string());
}

void write_safetensors(const std::filesystem::path& file, const TensorFile& content) {
  write_safetensors(Directory(), file, content);
}

void write_safetensors(const Directory& folder, const std::string& name,
                       const TensorFile& content) {
  const auto is_readable = [](const RawTensors::value_type& entry) {
    return entry.second.shape.size() <= kMaxDimensions &&
           escape_non_utf8(entry.first) == entry.first;
  };
  if (content.tensors.size() > kMaxTensors || !std::ranges::all_of(content.tensors, is_readable)) {
    throw Error(
        fmt::format("cannot write {}, because it could not be read back",
                    (folder.path() / name).string()),
        fmt::format("a file holds up to {} tensors, each with up to {} dimensions and a UTF-8 name",
                    kMaxTensors, kMaxDimensions));
  }
  // Widest elements first, so that each tensor is aligned for readers that map the file.
  std::vector<const RawTensors::value_type*> entries;
  entries.reserve(content.tensors.size());
  for (const auto& entry : content.tensors) entries.push_back(&entry);
  std::stable_sort(entries.begin(), entries.end(), [](const auto* a, const auto* b) {
    return element_bytes(a->second.dtype) > element_bytes(b->second.dtype);
  });

  Json header = Json::object();
  if (!content.metadata.empty()) header["__metadata__"] = content.metadata;
  std::vector<std::string_view> pieces(2);
  uint64_t offset = 0;
  for (const auto* entry : entries) {
    const RawTensor& tensor = entry->second;
    header[entry->first] = {{"dtype", tensor.dtype},
                            {"shape", tensor.shape},
                            {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
    pieces.push_back(tensor.bytes);
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t header_bytes = text.size();
  pieces[0] = {reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes};
  pieces[1] = text;
  folder.write(name, pieces);
}

}  // namespace ferry
