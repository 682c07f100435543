#include <ferry/data/layouts/listed_files.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/listed_samples.h>
#include <ferry/platform/windows_path.h>

namespace ferry::detail {
namespace fs = std::filesystem;
namespace {

// A validation list is read as its training list was.
SourceOptions alike(SourceOptions options, const LabelList& train) {
  options.tag_separator = train.targets.tag_separator;
  options.decimal_mark = train.targets.decimal_mark;
  options.text_columns = train.text_columns;
  return options;
}

// For train_labels.csv: val_labels.csv, or else test_labels.csv.
std::vector<std::string> validation_names(std::string_view name) {
  const std::string lower = ascii_lower(name);
  const size_t at = lower.find("train");
  if (at == lower.npos || role_of(name) != SplitRole::train) return {};
  const size_t length = lower.compare(at, 8, "training") == 0 ? 8 : 5;
  std::vector<std::string> names;
  for (const char* word : {"val", "valid", "validation", "dev", "test", "testing"}) {
    names.push_back(std::string(lower).replace(at, length, word));
  }
  return names;
}

// `neighbours` are the names in the list's folder, and `read` gives one's bytes.
Lists read_lists(const std::string& name, const std::vector<std::string>& neighbours,
                 const fs::path& folder, const SourceOptions& options,
                 const std::function<std::vector<uint8_t>(const std::string&)>& read) {
  Lists lists{parse_label_list(as_text(read(name)), folder / name, options)};
  std::vector<LabelList::Row>& rows = lists.train.rows;
  const auto has = [&](SplitRole role) {
    return std::ranges::find(rows, role, &LabelList::Row::role) != rows.end();
  };
  const std::vector<SplitRole> roles = validation_roles(options);
  if (has(SplitRole::val) || has(SplitRole::test)) {
    if (const auto role = std::ranges::find_if(roles, has); role != roles.end()) {
      lists.val.file = lists.train.file;
      lists.val.targets = lists.train.targets;
      std::ranges::copy_if(rows, std::back_inserter(lists.val.rows),
                           [&](const auto& row) { return row.role == *role; });
    }
    std::erase_if(rows, [](const auto& row) { return row.role != SplitRole::train; });
    if (rows.empty())
      throw InputError(lists.train.file + " has no rows for training", "mark some as `train`");
    return lists;
  }
  for (const std::string& wanted : validation_names(name)) {
    const auto found = std::ranges::find(neighbours, wanted, ascii_lower);
    if (found == neighbours.end() || std::ranges::count(roles, role_of(wanted)) == 0) continue;
    try {
      lists.val =
          parse_label_list(as_text(read(*found)), folder / *found, alike(options, lists.train));
      break;
    } catch (const InputError& error) {
      // A competition's test list has no labels.
      if (role_of(wanted) != SplitRole::test || !options.val_split.empty()) throw;
      log::warn(fmt::format("not used for validation: {}", error.what()));
    }
  }
  return lists;
}

// Returns the paths of the images, and of any masks.
template <class List>
auto paths_in(List& list, TargetKind target) {
  std::vector<decltype(&list.rows[0].path)> paths;
  for (auto& row : list.rows) {
    paths.push_back(&row.path);
    if (target == TargetKind::mask && !row.label.empty()) paths.push_back(&row.label);
  }
  return paths;
}

// Absolute and Windows paths become paths from `root`, where they lie under it, or else Linux ones.
void localise_paths(LabelList& list, const fs::path& root, const std::string& folder,
                    TargetKind target) {
  list.folder = folder;
  const MountTable mounts;
  std::map<std::string, std::string, std::less<>> local_folders;
  const auto localise = [&](const std::string& parent) {
    fs::path path = parent;
    if (looks_like_windows_path(parent) || parent.starts_with("//")) {
      const std::optional<fs::path> mounted = from_windows_path(parent, mounts);
      if (!mounted) return parent;
      path = *mounted;
    }
    path = mounts.machine().resolve(root / folder / path);
    const std::string inside(
        path_under(path.native(), mounts.machine().resolve(root).native()).value_or(path.native()));
    return inside.starts_with('/') || folder.empty()
               ? inside
               : fs::path(inside).lexically_relative(folder).string();
  };
  for (std::string* path : paths_in(list, target)) {
    if (!path->starts_with('/') && !path->starts_with("../") && !looks_like_windows_path(*path))
      continue;
    const std::string parent(parent_of(*path));
    if (!local_folders.contains(parent)) local_folders[parent] = localise(parent);
    const std::string& local = local_folders[parent];
    *path = join_path(local == "." ? "" : local, name_of(*path));
  }
}

std::vector<uint8_t> read_item(const Origin& origin, uint32_t file) {
  Record record;
  origin.items->read(file, record);
  return std::move(record.bytes);
}

ScanOptions folders_to_scan(const Lists& lists, const std::vector<std::string>& neighbours,
                            TargetKind target) {
  std::set<std::string> outside;
  std::set<std::string> first_parts;
  for (const LabelList* list : {&lists.train, &lists.val}) {
    for (const std::string* path : paths_in(*list, target)) {
      if (path->starts_with('/')) {
        outside.emplace(parent_of(*path));
      } else {
        first_parts.insert(fold_name(path->substr(0, path->find('/'))));
      }
    }
  }
  const auto is_named = [first_parts](std::string_view name) {
    return first_parts.contains(fold_name(name));
  };
  const auto exists = [](const std::string& folder) { return Machine().exists(folder); };
  ScanOptions options{.outside = {outside.begin(), outside.end()}};
  const size_t named = std::ranges::count_if(neighbours, is_named);
  // Otherwise the paths do not start here, and the images have to be sought.
  if (named + first_parts.size() / 100 >= first_parts.size() &&
      (outside.empty() || std::ranges::any_of(outside, exists))) {
    options.enters = is_named;
  }
  return options;
}

}  // namespace

Lists read_lists_in(const Origin& origin, const std::string& folder, const std::string& name,
                    const SourceOptions& options) {
  const FileList& files = *origin.files;
  std::vector<std::string> neighbours;
  for (uint32_t file = 0; file < files.size(); ++file) {
    if (!files.is_image(file) && files.folder(file) == folder)
      neighbours.emplace_back(files.name(file));
  }
  return read_lists(name, neighbours, origin.shown(folder), options, [&](const std::string& each) {
    return read_item(origin, *files.find(join_path(folder, each)));
  });
}

Reading read_list(const Origin& origin, const SourceOptions& options) {
  const FileList& files = *origin.files;
  const std::string base = base_folder(files);
  const std::vector<uint32_t> found = lists_in(files, base);
  if (found.empty() || count_images(files) == 0) {
    return {.why_not = "there is no CSV file beside the images"};
  }
  if (found.size() > 1) {
    throw InputError(fmt::format("{} has several lists, such as {} and {}", origin.shown(base),
                                 files.name(found[0]), files.name(found[1])),
                     "set data.root to the one to train on");
  }
  const uint32_t list = found[0];
  const std::string& folder = files.folder(list);
  Lists lists = read_lists_in(origin, folder, std::string(files.name(list)), options);
  for (LabelList* each : {&lists.train, &lists.val})
    localise_paths(*each, origin.root, folder, options.target);
  return {layout_of_lists(lists, origin, folder, options)};
}

// Comes after the other layouts of masks, since a list beside those most often only describes them.
Reading read_mask_list(const Origin& origin, const SourceOptions& options) {
  try {
    return read_list(origin, options);
  } catch (const InputError& error) {
    if (options.layout != "auto") throw;
    return {.why_not = error.what()};
  }
}

// Each split's folder has a list of its own, as Roboflow's train/_classes.csv.
Reading read_split_lists(const Origin& origin, const SourceOptions& options) {
  const FileList& files = *origin.files;
  const std::string base = base_folder(files);
  std::vector<std::string> splits;
  for (const FileList::Folder& folder : files.folders()) {
    const bool is_split = parent_of(folder.path) == base && folder.path != base;
    if (is_split && lists_in(files, folder.path).size() == 1)
      splits.emplace_back(name_of(folder.path));
  }
  const std::optional<std::string> train = shortest_with_role(splits, SplitRole::train);
  if (!train) return {.why_not = "there is no folder such as train/ with one CSV file in it"};
  const auto read = [&](const std::string& split, const SourceOptions& how) {
    const std::string folder = join_path(base, split);
    const uint32_t file = lists_in(files, folder)[0];
    LabelList list =
        parse_label_list(as_text(read_item(origin, file)), origin.items->name(file), how);
    localise_paths(list, origin.root, folder, options.target);
    return list;
  };
  Lists lists{read(*train, options)};
  std::erase(splits, *train);
  if (const std::optional<std::string> val = choose_val_split(splits, options.val_split, origin)) {
    lists.val = read(*val, alike(options, lists.train));
  }
  return {layout_of_lists(lists, origin, base, options)};
}

std::pair<Origin, Layout> open_list(const fs::path& list, const SourceOptions& options) {
  const Drive drive(list.parent_path());
  std::vector<std::string> neighbours;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(drive.root(), ignored)) {
    neighbours.push_back(entry.path().filename());
  }
  std::ranges::sort(neighbours);
  Lists lists =
      read_lists(list.filename(), neighbours, drive.root(), options, [&](const std::string& name) {
        std::vector<uint8_t> bytes;
        drive.read(name, bytes);
        return bytes;
      });
  for (LabelList* each : {&lists.train, &lists.val})
    localise_paths(*each, drive.root(), "", options.target);
  Origin origin = open_folder(drive.root(), list, staging_of(options),
                              folders_to_scan(lists, neighbours, options.target));
  Layout layout = layout_of_lists(lists, origin, "", options);
  return {std::move(origin), std::move(layout)};
}

}  // namespace ferry::detail
