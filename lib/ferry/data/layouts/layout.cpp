#include <ferry/data/layouts/layout.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

bool is_table_name(std::string_view name) {
  return is_one_of(extension_of(name), {".csv", ".tsv"});
}

std::string folder_of_images(const FileList& files, bool with_lists) {
  std::vector<uint32_t> members;
  for (uint32_t file = 0; file < files.size(); ++file) {
    const std::string_view name = files.name(file);
    if (files.is_image(file) ||
        (with_lists &&
         (is_table_name(name) || (is_list_name(name) && role_of(name) == SplitRole::train)))) {
      members.push_back(file);
    }
  }
  return common_folder(files, members);
}

}  // namespace

std::vector<int64_t> Layout::count_by_class(const std::vector<Sample>& samples) const {
  std::vector<int64_t> counts(classes.size());
  for (const Sample& sample : samples) {
    if (target == TargetKind::label) ++counts[sample.label];
    const std::span<const float> row = values_of(sample);
    for (size_t at = 0; at < row.size(); ++at) {
      counts[at] += target == TargetKind::tags ? row[at] == 1 : !std::isnan(row[at]);
    }
  }
  return counts;
}

std::string base_folder(const FileList& files) { return folder_of_images(files, true); }

std::string image_folder(const FileList& files) { return folder_of_images(files, false); }

size_t count_images(const FileList& files) {
  size_t images = 0;
  for (uint32_t file = 0; file < files.size(); ++file) images += files.is_image(file);
  return images;
}

std::vector<uint32_t> lists_in(const FileList& files, const std::string& folder) {
  std::vector<uint32_t> for_training;
  std::vector<uint32_t> others;
  for (uint32_t file = 0; file < files.size(); ++file) {
    const std::string_view name = files.name(file);
    if (!is_list_name(name) || files.folder(file) != folder) continue;
    const std::string lower = ascii_lower(name);
    if (role_of(name) == SplitRole::train) {
      for_training.push_back(file);
    } else if (role_of(name) == SplitRole::none && lower.find("submission") == lower.npos &&
               (is_table_name(name) || lower == "labels.txt")) {
      others.push_back(file);
    }
  }
  return for_training.empty() ? others : for_training;
}

std::string common_folder(const FileList& files, const std::vector<uint32_t>& members) {
  if (members.empty()) return {};
  std::string_view common = files.folder(members[0]);
  for (const uint32_t file : members) {
    while (!path_under(files.folder(file), common)) common = parent_of(common);
  }
  return std::string(common);
}

std::optional<std::string> shortest_with_role(const std::vector<std::string>& splits,
                                              SplitRole role) {
  std::optional<std::string> shortest;
  for (const std::string& name : splits) {
    if (role_of(name) == role && (!shortest || name.size() < shortest->size())) shortest = name;
  }
  return shortest;
}

std::optional<std::string> choose_val_split(const std::vector<std::string>& splits,
                                            const std::string& wanted, const Origin& origin) {
  if (wanted.empty()) {
    const std::optional<std::string> val = shortest_with_role(splits, SplitRole::val);
    return val ? val : shortest_with_role(splits, SplitRole::test);
  }
  if (const std::optional<int32_t> named = find_class(splits, wanted)) return splits[*named];
  if (is_one_of(wanted, {"val", "test"})) {
    if (std::optional<std::string> meant = shortest_with_role(splits, role_of(wanted)))
      return meant;
  }
  throw InputError(
      fmt::format("data.val_split: {} has no labelled split `{}`", origin.root.string(), wanted),
      splits.empty() ? "leave it unset, and data.val_fraction is held out"
                     : "it has: " + join(splits));
}

std::vector<SplitRole> validation_roles(const SourceOptions& options) {
  if (options.val_split.empty()) return {SplitRole::val, SplitRole::test};
  return {role_of(options.val_split) == SplitRole::test ? SplitRole::test : SplitRole::val};
}

std::string read_text(const Origin& origin, uint32_t file, const SourceOptions& options) {
  Record record;
  origin.items->read(file, record);
  return decode_text(as_text(record.bytes), origin.items->name(file), options.encoding);
}

std::optional<std::vector<std::string>> read_lines(const Origin& origin, const std::string& path,
                                                   const SourceOptions& options, Layout& layout) {
  const FileList& files = *origin.files;
  const std::string wanted = fold_name(path);
  for (uint32_t file = 0; file < files.size(); ++file) {
    if (!is_list_name(files.name(file)) || fold_name(files.path(file)) != wanted) continue;
    const std::string text = read_text(origin, layout.other_files.emplace_back(file), options);
    std::vector<std::string> lines;
    for (const std::string_view line : split(text, '\n')) {
      if (!trim(line).empty()) lines.emplace_back(trim(line));
    }
    return lines;
  }
  return std::nullopt;
}

void warn_of_spellings(const std::vector<std::string>& classes, const std::string& place) {
  std::map<std::string, std::string> spellings;
  for (const std::string& label : classes) {
    const auto [first, is_new] = spellings.emplace(fold_name(label), label);
    if (is_new) continue;
    return log::warn(
        fmt::format("{}: `{}` and `{}` are separate classes; if they are one, spell them alike",
                    place, first->second, label));
  }
}

std::optional<int32_t> find_class(const std::vector<std::string>& classes, std::string_view name) {
  if (const auto exact = std::ranges::find(classes, name); exact != classes.end())
    return exact - classes.begin();
  const std::string folded = fold_name(name);
  if (std::ranges::count(classes, folded, fold_name) != 1) return std::nullopt;
  return std::ranges::find(classes, folded, fold_name) - classes.begin();
}

std::string count_by_extension(const FileList& list, const std::vector<uint32_t>& files) {
  constexpr size_t kMostShown = 12;
  std::map<std::string, int64_t> counts;
  for (const uint32_t file : files) ++counts[extension_of(list.name(file))];
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
  std::vector<std::string> parts;
  int64_t rest = 0;
  for (const auto& [extension, count] : sorted) {
    if (parts.size() == kMostShown) {
      rest += count;
    } else {
      parts.push_back(fmt::format("{} {}", human_count(count),
                                  extension.empty() ? "without extension" : extension));
    }
  }
  if (rest > 0) parts.push_back(human_count(rest) + " others");
  return join(parts);
}

}  // namespace ferry::detail
