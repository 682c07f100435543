// .wslconfig and wsl.conf, read by WSL's rules rather than those of INI files in general.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::doctor {

enum class WslFileKind { wslconfig, wsl_conf };
enum class WslValueType { text, boolean, integer, size };

struct WslKey {
  WslFileKind file;
  std::string section;
  std::string name;
  WslValueType type;
};

// Of both files.
const std::vector<WslKey>& known_wsl_keys();

struct WslSetting {
  int line = 0;
  // As typed.
  std::string section, name;
  // Without quotes, escapes or comment.
  std::string value;
  // Whether it lies below the line at which WSL stops reading.
  bool unread = false;

  // Names ignore case.
  bool is(std::string_view section, std::string_view name) const;
};

struct MalformedLine {
  int line = 0;
  std::string text;
  // The rule that it breaks, as an instruction.
  std::string remedy;
};

struct WslFile {
  std::vector<WslSetting> settings;
  std::vector<MalformedLine> malformed;

  // The value that WSL takes, which is the first.
  std::optional<std::string> value(std::string_view section, std::string_view name) const;
};

// WSL skips a malformed line of .wslconfig, but stops reading wsl.conf there.
WslFile parse_wsl_file(std::string_view bytes, WslFileKind kind);

// A whole number and an optional upper-case unit, in powers of 1024.
std::optional<uint64_t> parse_wsl_size(std::string_view text);
std::optional<bool> parse_wsl_boolean(std::string_view text);

// What a size that WSL rejects was meant to be, as WSL spells it: "1.5 gb" gives "1536MB".
std::optional<std::string> respell_wsl_size(std::string_view text);

}  // namespace ferry::doctor
