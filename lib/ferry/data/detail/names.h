// What the name of a file or folder says about it. Letter case never matters.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace ferry::detail {

// In lower case, with its dot; empty when there is none.
std::string extension_of(std::string_view path);
std::string_view without_extension(std::string_view path);

// Includes formats that may not decode, such as HEIC: they count as unreadable, not as ignored.
bool is_image_name(std::string_view name);
bool is_list_name(std::string_view name);
bool is_archive_name(std::string_view name);

// What Windows, macOS, Jupyter and the like leave among a user's files.
bool is_litter(std::string_view name);
// Whether any component of `path` is litter or, unless `keep_hidden`, starts with a dot.
bool is_litter_path(std::string_view path, bool keep_hidden);

enum class SplitRole { none, train, val, test };

// Of "Train", "valid", "test_set" or "seg_train".
SplitRole role_of(std::string_view name);

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words);

// Equal for names that differ only in letter case, or in how accents are encoded (macOS stores
// them apart from their letters). Without libunistring, only ASCII is folded.
std::string fold_name(std::string_view name);

// UTF-8 from a name that may be in a Windows code page, as in a zip made by Explorer.
std::string as_utf8(std::string_view name);
// UTF-8 from text in the code page of Chinese Windows; nothing when it is other text.
std::optional<std::string> from_chinese_code_page(std::string_view text);

}  // namespace ferry::detail
