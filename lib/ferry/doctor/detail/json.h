// Only json.cpp includes the JSON library, which is slow to compile.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ferry/doctor/detail/fields.h>

namespace ferry::doctor {

// The values of a JSON object as text, a nested one under "outer.inner". Lists and nulls are left
// out. Empty when `json` is no object.
std::optional<Fields> flatten_json(std::string_view json);

// With its quotes. Bytes that are not UTF-8 are replaced.
std::string json_string(std::string_view text);

}  // namespace ferry::doctor
