// The safetensors format, over plain bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace ferry {

struct RawTensor {
  // As the format spells it: F32, F16, BF16, I64, U8 and so on.
  std::string dtype;
  std::vector<int64_t> shape;
  // Row-major and little-endian, with no promise of alignment.
  std::string_view bytes;
  // Keeps `bytes` alive.
  std::shared_ptr<const void> owner;
};

using RawTensors = std::map<std::string, RawTensor>;

struct TensorFile {
  RawTensors tensors;
  std::map<std::string, std::string> metadata;
};

// Returns the tensors whose names start with `prefix`, and takes it off their names.
RawTensors under_prefix(const RawTensors& tensors, const std::string& prefix);

// Throws an InputError that names `shown` unless every size and offset is sound.
TensorFile parse_safetensors(std::string content, const std::string& shown);
TensorFile read_safetensors(const std::filesystem::path& file);

// Atomically. Equal contents give equal bytes.
void write_safetensors(const std::filesystem::path& file, const TensorFile& content);

}  // namespace ferry
