// What the name of a file or folder says about it. Letter case never matters.
#pragma once

#include <string>
#include <string_view>

namespace ferry::detail {

// In lower case, with its dot; empty when there is none.
std::string extension_of(std::string_view path);
std::string_view without_extension(std::string_view path);

// Includes formats that may not decode, such as HEIC: they count as unreadable, not as ignored.
bool is_image_name(std::string_view name);
bool is_list_name(std::string_view name);
bool is_json_lines_name(std::string_view name);
bool is_archive_name(std::string_view name);

// What Windows, macOS, Jupyter and the like leave among a user's files.
bool is_litter(std::string_view name);
// Whether any component of `path` is litter or, unless `keep_hidden`, starts with a dot.
bool is_litter_path(std::string_view path, bool keep_hidden);

enum class SplitRole { none, train, val, test };

// Of "Train", "valid", "test_set" or "seg_train".
SplitRole role_of(std::string_view name);

}  // namespace ferry::detail
