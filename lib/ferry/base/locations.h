// Where Ferry keeps and finds its own files.
#pragma once

#include <filesystem>

namespace ferry {

// FERRY_CACHE_DIR, or else ferry/ in the user's XDG cache. It may not exist yet.
std::filesystem::path cache_folder();

// The folder that holds the shipped configs/ and data/.
std::filesystem::path shipped_folder();

// The folder above the bin/ or lib/ that holds this code: a build tree, a bundle or a prefix.
std::filesystem::path installation_folder();

}  // namespace ferry
