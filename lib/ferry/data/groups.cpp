#include <ferry/data/groups.h>

#include <fmt/core.h>

#include <algorithm>
#include <regex>
#include <set>

#include <ferry/base/text.h>

namespace ferry {

struct GroupRule::Pattern {
  std::regex expression;
};

GroupRule::GroupRule(const std::string& setting) : setting_(setting) {
  const std::string argument = setting.substr(setting.find(':') + 1);
  if (setting.empty() || setting == "none") return;
  if (setting == "folder") {
    level_ = 1;
  } else if (setting.starts_with("folder:")) {
    if (argument.size() != 1 || argument < "1" || argument > "9")
      throw InputError("cannot be `" + setting + "`", kGroupHint);
    level_ = argument[0] - '0';
  } else if (setting.starts_with("name:")) {
    try {
      pattern_ = std::make_shared<Pattern>(Pattern{std::regex(argument)});
    } catch (const std::regex_error&) {
      throw InputError("has `" + argument + "`, which is not a regular expression", kGroupHint);
    }
  } else {
    column_ = setting.starts_with("column:") ? argument : setting;
  }
}

std::optional<std::string> GroupRule::group_of(std::string_view path) const {
  const std::vector<std::string_view> parts = split(path, '/');
  if (!pattern_) {
    if (level_ >= parts.size()) return std::nullopt;
    return std::string(parts[parts.size() - 1 - level_]);
  }
  const std::string name(parts.back());
  std::smatch match;
  if (!std::regex_search(name, match, pattern_->expression)) return std::nullopt;
  const std::string group = match.str(match.size() > 1 ? 1 : 0);
  return group.empty() ? std::nullopt : std::optional(group);
}

void GroupRule::throw_no_group(const std::string& sample) const {
  throw InputError(fmt::format("data.group={} finds no group for {}", setting_, sample),
                   kGroupHint);
}

std::vector<std::string> groups_of(const Dataset& dataset) {
  std::vector<std::string> groups;
  if (dataset.size() == 0 || dataset.group_name(0).empty()) return groups;
  groups.reserve(dataset.size());
  for (size_t index = 0; index < dataset.size(); ++index)
    groups.push_back(dataset.group_name(index));
  return groups;
}

void require_separate_groups(const Dataset& train, const Dataset& val) {
  const std::vector<std::string> validated = groups_of(val);
  const std::set<std::string_view> names(validated.begin(), validated.end());
  for (size_t index = 0; !names.empty() && index < train.size(); ++index) {
    const std::string group = train.group_name(index);
    if (!names.contains(group)) continue;
    throw InputError(
        fmt::format("the group `{}` is in both of the data's own splits: it has {} and {}", group,
                    train.name(index),
                    val.name(std::ranges::find(validated, group) - validated.begin())),
        "move the group to one side; or set data.folds=5, which splits the training samples anew");
  }
}

}  // namespace ferry
