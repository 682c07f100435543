// A group is a set of related samples, such as one patient's scans, that no split may cut.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/data/dataset.h>

namespace ferry {

constexpr const char* kGroupHint =
    "give a list's column, `folder` or `folder:N` for the Nth folder above each file, or "
    "`name:PATTERN` with a regular expression such as 'name:^([^_]+)_'";

// A value of `data.group`.
class GroupRule {
 public:
  // A value that cannot be understood is an InputError.
  explicit GroupRule(const std::string& setting);

  bool is_none() const { return !column_ && level_ == 0 && !pattern_; }
  const std::optional<std::string>& column() const { return column_; }

  // For the rules that need no column. Returns nothing if the rule does not fit the path.
  std::optional<std::string> group_of(std::string_view path) const;
  [[noreturn]] void throw_no_group(const std::string& sample) const;

 private:
  struct Pattern;

  std::string setting_;
  std::optional<std::string> column_;
  size_t level_ = 0;
  std::shared_ptr<const Pattern> pattern_;
};

// Returns a name for each sample, or nothing if the dataset has no groups.
std::vector<std::string> groups_of(const Dataset& dataset);

// Throws an InputError if a group has samples in both.
void require_separate_groups(const Dataset& train, const Dataset& val);

}  // namespace ferry
