#include <ferry/run/checkpoint.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/run/records.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

constexpr const char* kFormatKey = "ferry_checkpoint";
constexpr const char* kFormat = "1";
constexpr size_t kKept = 2;

std::string checksum_of(const TensorFile& file) {
  uint64_t hash = 0;
  for (const auto& [key, text] : file.metadata) {
    if (key != "checksum") hash = hash_bytes(text, hash_bytes(key, hash));
  }
  for (const auto& [name, tensor] : file.tensors) {
    std::string description = name + ' ' + tensor.dtype;
    for (const int64_t size : tensor.shape) description += fmt::format(" {}", size);
    hash = hash_bytes(tensor.bytes, hash_bytes(description, hash));
  }
  return fmt::format("{:016x}", hash);
}

std::vector<fs::path> newest_first(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("step-") && name.ends_with(".ckpt")) files.push_back(entry.path());
  }
  std::sort(files.rbegin(), files.rend());
  return files;
}

}  // namespace

Checkpoint parse_checkpoint(std::string content, const std::string& shown) {
  TensorFile file = parse_safetensors(std::move(content), shown);
  const std::string checksum = checksum_of(file);
  if (file.metadata["checksum"] != checksum) {
    throw InputError(shown + " does not match its checksum");
  }
  if (file.metadata[kFormatKey] != kFormat) {
    throw Error(fmt::format("{} has checkpoint format {}, and this Ferry reads format {}", shown,
                            file.metadata[kFormatKey], kFormat),
                "update Ferry");
  }
  return {.progress = parse_progress(file.metadata["progress"]),
          .settings = parse_settings(file.metadata["settings"]),
          .tensors = std::move(file.tensors)};
}

bool CheckpointStore::empty() const { return newest_first(folder_).empty(); }

std::optional<Checkpoint> CheckpointStore::load_newest() const {
  for (const fs::path& file : newest_first(folder_)) {
    // A file that cannot be read is not known to be damaged, so that error ends the run.
    std::string content = read_file(file);
    try {
      return parse_checkpoint(std::move(content), file.string());
    } catch (const InputError& damage) {
      log::warn(fmt::format("a checkpoint is damaged, and is set aside: {}", damage.what()));
      rename_with_retries(file, file.string() + ".damaged");
    }
  }
  return std::nullopt;
}

void CheckpointStore::save(const Checkpoint& checkpoint) const {
  TensorFile file{.tensors = checkpoint.tensors,
                  .metadata = {{kFormatKey, kFormat},
                               {"progress", progress_json(checkpoint.progress)},
                               {"settings", settings_json(checkpoint.settings)}}};
  file.metadata["checksum"] = checksum_of(file);

  std::error_code error;
  fs::create_directory(folder_, error);
  if (error) throw_file_error("create", folder_, error.value());
  write_safetensors(folder_ / fmt::format("step-{:012}.ckpt", checkpoint.progress.step), file);

  const std::vector<fs::path> files = newest_first(folder_);
  for (size_t at = kKept; at < files.size(); ++at) fs::remove(files[at], error);
}

}  // namespace ferry
