#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace ferry::doctor {

// The whole number that `text` starts with, after any blanks.
std::optional<int64_t> leading_number(std::string_view text);

// Named values, one to a line: what a probe answers, and the shape of many files under /proc.
class Fields {
 public:
  Fields() = default;
  // Names and values are trimmed. Of two lines with one name the last counts.
  explicit Fields(std::string_view text, char separator = '=', char line_end = '\n');

  void set(const std::string& name, std::string value) { values_[name] = std::move(value); }
  void set(const std::string& name, int64_t value) { set(name, std::to_string(value)); }

  bool has(const std::string& name) const { return values_.contains(name); }
  // Empty when absent.
  std::string text(const std::string& name) const;
  std::optional<int64_t> number(const std::string& name) const;
  // 0 when absent.
  double real(const std::string& name) const;

  const std::map<std::string, std::string>& values() const { return values_; }
  std::string to_text() const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace ferry::doctor
