#include <ferry/base/encoding.h>

#include <fmt/core.h>
#include <uchardet.h>
#include <unicase.h>
#include <uniconv.h>
#include <unistr.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>

namespace ferry {
namespace {

const uint8_t* units_of(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

// Takes over what libunistring has allocated.
std::optional<std::string> adopt_text(uint8_t* units, size_t size) {
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(units, std::free);
  return owner ? std::optional(std::string(units, units + size)) : std::nullopt;
}

std::string with_plain_line_ends(std::string_view text) {
  while (text.starts_with("\uFEFF")) text.remove_prefix(3);
  std::string plain;
  plain.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return (byte & 0x80) == 0; });
}

}  // namespace

bool is_utf8(std::string_view bytes) { return u8_check(units_of(bytes), bytes.size()) == nullptr; }

bool is_encoding(const std::string& name) {
  return !name.empty() && to_utf8(std::string(4, '\0'), name);
}

std::optional<std::string> to_utf8(std::string_view bytes, const std::string& encoding) {
  size_t size = 0;
  uint8_t* const units = u8_conv_from_encoding(encoding.c_str(), iconveh_error, bytes.data(),
                                               bytes.size(), nullptr, nullptr, &size);
  return adopt_text(units, size);
}

std::string detect_encoding(std::string_view bytes) {
  const std::unique_ptr<uchardet, void (*)(uchardet_t)> detector(uchardet_new(), uchardet_delete);
  uchardet_handle_data(detector.get(), bytes.data(), bytes.size());
  uchardet_data_end(detector.get());
  return uchardet_get_charset(detector.get());
}

std::string decode_text(std::string_view bytes, const std::string& file,
                        const std::string& encoding) {
  const bool is_stated = encoding != "auto";
  // Latin letters in UTF-16 are valid UTF-8 too, with a zero byte beside each.
  if (is_utf8(bytes) && !(is_stated && bytes.find('\0') != bytes.npos)) {
    return with_plain_line_ends(bytes);
  }
  const std::string name = is_stated ? encoding : detect_encoding(bytes);
  const std::optional<std::string> text = name.empty() ? std::nullopt : to_utf8(bytes, name);
  constexpr const char* kFix = "save it as UTF-8; for a dataset's files, you can set data.encoding";
  if (!text) {
    throw InputError(fmt::format("{} is not in UTF-8, {}", file,
                                 is_stated ? "nor in " + name : "and its encoding is not clear"),
                     kFix);
  }
  if (!is_stated) {
    log::warn(fmt::format("{} is not in UTF-8, and is read as {}. If that is wrong, {}", file, name,
                          kFix));
  }
  return with_plain_line_ends(*text);
}

std::string compose_accents(std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  size_t size = 0;
  uint8_t* const units = u8_normalize(UNINORM_NFC, units_of(text), text.size(), nullptr, &size);
  return adopt_text(units, size).value_or(std::string(text));
}

std::string fold_name(std::string_view name) {
  if (is_ascii(name) || !is_utf8(name)) return ascii_lower(name);
  size_t size = 0;
  uint8_t* const units =
      u8_casefold(units_of(name), name.size(), nullptr, UNINORM_NFC, nullptr, &size);
  return adopt_text(units, size).value_or(std::string(name));
}

}  // namespace ferry
