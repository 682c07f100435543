#include <ferry/data/layouts/layout_groups.h>

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ferry/base/log.h>
#include <ferry/base/text.h>

namespace ferry::detail {
namespace {

// Groups lie together in the order of the files, so a few runs of samples are enough to show them.
constexpr size_t kRunsExamined = 8;
constexpr size_t kSamplesInRun = 500;
constexpr size_t kFewestSuggestedGroups = 4;

std::optional<std::string> group_in_layout(const GroupRule& rule, const Origin& origin,
                                           const Layout& layout, uint32_t item) {
  if (rule.column()) {
    const auto found = layout.listed_groups.find(item);
    return found == layout.listed_groups.end() ? std::nullopt : std::optional(found->second);
  }
  if (layout.pixels) return std::nullopt;
  const uint32_t files = origin.files->size();
  return rule.group_of(item < files ? origin.files->path(item) : layout.missing[item - files]);
}

struct GroupEvidence {
  // The sides of the split that each group's samples are on.
  std::map<std::string, std::set<bool>> groups;
  std::set<int32_t> labels;
  size_t examined = 0;
  size_t grouped = 0;

  // A name that only repeats the class is no group, and nor is one that few files share.
  bool is_clear() const {
    return groups.size() >= std::max(kFewestSuggestedGroups, 2 * labels.size()) &&
           10 * grouped >= 9 * examined && 2 * grouped >= 3 * groups.size();
  }
};

}  // namespace

std::vector<std::string> groups_in_layout(const GroupRule& rule, const Origin& origin,
                                          const Layout& layout,
                                          const std::vector<Sample>& samples) {
  std::vector<std::string> groups;
  if (rule.is_none()) return groups;
  if (rule.column() && layout.group_column.empty()) {
    throw InputError(fmt::format("data.group names the column `{}`, and the data is {}",
                                 *rule.column(), layout.kind),
                     kGroupHint);
  }
  if (!rule.column() && layout.pixels) {
    throw InputError("data.group reads the names of image files, and the data is " + layout.kind,
                     "name a column of a table, or set data.group=none");
  }
  for (const Sample& sample : samples) {
    const std::optional<std::string> group = group_in_layout(rule, origin, layout, sample.item);
    if (!group) {
      const uint32_t files = origin.files->size();
      rule.throw_no_group(sample.item < files ? origin.items->name(sample.item)
                                              : layout.missing.at(sample.item - files));
    }
    groups.push_back(*group);
  }
  return groups;
}

bool warn_of_cut_groups(const Origin& origin, const Layout& layout,
                        const std::vector<Sample>& held_out) {
  std::set<uint32_t> held;
  for (const Sample& sample : held_out) held.insert(sample.item);
  // The second finds Roboflow's augmented copies, and the third names such as patient12_slice3.
  std::vector<std::string> settings{"folder", R"(name:^(.+)\.rf\.)",
                                    R"(name:^(.*\d[^-_ .]*)[-_ .]+[a-zA-Z]*[-_ ]?\d+\.)"};
  if (!layout.group_column.empty())
    settings.insert(settings.begin(), "column:" + layout.group_column);
  const size_t count = layout.train.size();
  const size_t stride = std::max(kSamplesInRun, count / kRunsExamined);
  bool has_groups = false;
  for (const std::string& setting : settings) {
    const GroupRule rule(setting);
    GroupEvidence evidence;
    for (size_t at = 0; at < count; ++at) {
      if (!rule.column() && at % stride >= kSamplesInRun) continue;
      const Sample& sample = layout.train[at];
      ++evidence.examined;
      evidence.labels.insert(sample.label);
      const std::optional<std::string> group = group_in_layout(rule, origin, layout, sample.item);
      if (!group) continue;
      ++evidence.grouped;
      evidence.groups[*group].insert(held.contains(sample.item));
    }
    const auto is_cut = [](const auto& group) { return group.second.size() > 1; };
    const auto cut = std::ranges::find_if(evidence.groups, is_cut);
    has_groups |= evidence.is_clear();
    if (cut == evidence.groups.end() || !evidence.is_clear()) continue;
    log::warn(fmt::format(
        "the {} seem to come in groups, such as `{}`, and that group is in both training and "
        "validation, which flatters the scores. To keep groups whole, set {}; if they are "
        "unrelated, "
        "set data.group=none",
        layout.noun(), cut->first, shell_quote("data.group=" + setting)));
    break;
  }
  return has_groups;
}

}  // namespace ferry::detail
