#include <ferry/doctor/detail/fields.h>

#include <charconv>

#include <ferry/base/text.h>

namespace ferry::doctor {

std::optional<int64_t> leading_number(std::string_view text) {
  text = trim(text);
  int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return {};
  return number;
}

Fields::Fields(std::string_view text, char separator, char line_end) {
  for (const std::string_view line : split(text, line_end)) {
    const size_t at = line.find(separator);
    if (at == line.npos) continue;
    set(std::string(trim(line.substr(0, at))), std::string(trim(line.substr(at + 1))));
  }
}

std::string Fields::text(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

std::optional<int64_t> Fields::number(const std::string& name) const {
  return leading_number(text(name));
}

double Fields::real(const std::string& name) const {
  const std::string value = text(name);
  double number = 0;
  std::from_chars(value.data(), value.data() + value.size(), number);
  return number;
}

std::string Fields::to_text() const {
  std::string text;
  for (const auto& [name, value] : values_) {
    text.append(name).append("=").append(value, 0, value.find('\n')).append("\n");
  }
  return text;
}

}  // namespace ferry::doctor
