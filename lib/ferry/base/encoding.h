// Text in other encodings than UTF-8.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ferry {

bool is_utf8(std::string_view bytes);

// Whether to_utf8 knows an encoding of that name.
bool is_encoding(const std::string& name);

// Returns nothing if the bytes are not valid in that encoding.
std::optional<std::string> to_utf8(std::string_view bytes, const std::string& encoding);

// Returns the encoding of text that is not UTF-8, or an empty string if uchardet finds none.
std::string detect_encoding(std::string_view bytes);

// Returns a text file's content as UTF-8 with LF line ends. If it is in another encoding, that is
// `encoding`; or for "auto" the one that is detected, and a warning names it. Text that cannot be
// decoded is an InputError that names `file`.
std::string decode_text(std::string_view bytes, const std::string& file,
                        const std::string& encoding = "auto");

// Returns UTF-8 text in Unicode's form NFC, in which an accent is one character with its letter.
std::string compose_accents(std::string_view text);

// Equal for names that differ only in letter case, or in how accents are encoded: macOS stores
// them apart from their letters.
std::string fold_name(std::string_view name);

}  // namespace ferry
