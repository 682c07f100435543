// Weights from the Hugging Face hub, in the cache that its own clients use.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace ferry::detail {

// In order of preference.
inline constexpr std::array kWeightFiles{"model.safetensors", "pytorch_model.bin"};

// These describe the weights beside them.
inline constexpr const char* kModelConfig = "config.json";
inline constexpr const char* kPreprocessorConfig = "preprocessor_config.json";
inline constexpr const char* kModelReadme = "README.md";

inline constexpr std::array kDescriptionFiles{kModelConfig, kPreprocessorConfig, kModelReadme};

// OWNER/NAME or OWNER/NAME@REVISION, where NAME does not end as a file of weights does.
bool is_hub_id(std::string_view text);

// Returns the file of weights. It asks the hub only if the cache lacks that or has a damaged copy,
// or if it lacks one of the small files that the caller `needs` beside it.
std::filesystem::path fetch_from_hub(const std::string& id, std::span<const char* const> needs);

}  // namespace ferry::detail
