#include <ferry/doctor/detail/record.h>

#include <charconv>

#include <ferry/base/text.h>

namespace ferry::doctor {

std::optional<int64_t> leading_number(std::string_view text) {
  text = trim(text);
  int64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return {};
  return number;
}

Record::Record(std::string_view text, char separator, char line_end) {
  for (const std::string_view line : split(text, line_end)) {
    const size_t at = line.find(separator);
    if (at == line.npos) continue;
    set(std::string(trim(line.substr(0, at))), std::string(trim(line.substr(at + 1))));
  }
}

std::string Record::text(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

std::optional<int64_t> Record::number(const std::string& name) const {
  return leading_number(text(name));
}

std::string Record::to_text() const {
  std::string text;
  for (const auto& [name, value] : values_) {
    text.append(name).append("=").append(value, 0, value.find('\n')).append("\n");
  }
  return text;
}

}  // namespace ferry::doctor
