#include <ferry/staging/file_list.h>

#include <fnmatch.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/staging/names.h>

namespace ferry::detail {

bool PathOrder::operator()(std::string_view left, std::string_view right) const {
  const auto rank = [](char letter) { return letter == '/' ? -1 : letter & 0xFF; };
  return std::ranges::lexicographical_compare(left, right, {}, rank, rank);
}

void FileList::Builder::add(std::string_view path) {
  add_folder(parent_of(path), std::string(name_of(path)) + '\0');
}

void FileList::Builder::add_folder(std::string_view path, std::string_view names) {
  names_by_folder_[std::string(path)] += names;
}

FileList FileList::Builder::finish() && {
  size_t bytes = 0;
  size_t count = 0;
  for (const auto& [path, names] : names_by_folder_) {
    bytes += names.size();
    count += std::ranges::count(names, '\0');
  }
  if (count > INT32_MAX) throw InputError("the data has more than 2,147,483,647 files");
  FileList list;
  list.names_.reserve(bytes - count);
  list.starts_.reserve(count + 1);
  for (auto& [path, joined] : names_by_folder_) {
    std::vector<std::string_view> names = split(joined, '\0');
    std::erase(names, "");
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    const uint32_t first = list.size();
    for (const std::string_view name : names) {
      list.names_ += name;
      list.starts_.push_back(list.names_.size());
    }
    list.folders_.push_back({path, first, list.size()});
    std::string().swap(joined);
  }
  return list;
}

std::string_view FileList::name(uint32_t file) const {
  return std::string_view(names_).substr(starts_[file], starts_[file + 1] - starts_[file]);
}

const std::string& FileList::folder(uint32_t file) const {
  return std::ranges::upper_bound(folders_, file, {}, &Folder::end)->path;
}

std::string FileList::path(uint32_t file) const { return join_path(folder(file), name(file)); }

std::optional<uint32_t> FileList::find(std::string_view path) const {
  const auto folder =
      std::ranges::lower_bound(folders_, parent_of(path), PathOrder(), &Folder::path);
  if (folder == folders_.end() || folder->path != parent_of(path)) return std::nullopt;
  const std::string_view wanted = name_of(path);
  const auto found = std::partition_point(
      starts_.begin() + folder->first, starts_.begin() + folder->end,
      [&](const uint64_t& start) { return name(&start - starts_.data()) < wanted; });
  const uint32_t file = found - starts_.begin();
  return file < folder->end && name(file) == wanted ? std::optional(file) : std::nullopt;
}

void FileList::ignore(const std::vector<std::string>& patterns) {
  ignored_.resize(size());
  for (std::string pattern : patterns) {
    std::ranges::replace(pattern, '\\', '/');
    // A pattern may start at any folder, and may name a whole folder.
    if (pattern.ends_with('/')) pattern.pop_back();
    pattern.insert(0, "*/");
    for (uint32_t file = 0; file < size(); ++file) {
      if (fnmatch(pattern.c_str(), ("/" + path(file)).c_str(), FNM_CASEFOLD | FNM_LEADING_DIR) == 0)
        ignored_[file] = true;
    }
  }
}

bool FileList::is_image(uint32_t file) const {
  return !is_ignored(file) && is_image_name(name(file));
}

std::string join_path(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!path.empty() && !name.empty()) path += '/';
  return path += name;
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == path.npos ? "" : path.substr(0, slash);
}

std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<std::string_view> path_under(std::string_view path, std::string_view folder) {
  if (folder.empty()) return path;
  if (!path.starts_with(folder)) return std::nullopt;
  if (path.size() == folder.size()) return "";
  return path[folder.size()] == '/' ? std::optional(path.substr(folder.size() + 1)) : std::nullopt;
}

}  // namespace ferry::detail
