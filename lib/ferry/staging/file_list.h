#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::detail {

// Orders paths by their components, so that a folder is followed at once by all that is in it.
struct PathOrder {
  using is_transparent = void;
  bool operator()(std::string_view left, std::string_view right) const;
};

// The files of a folder tree or an archive, numbered in sorted order whatever order they were
// found in. A file costs its name and eight bytes.
class FileList {
 public:
  struct Folder {
    // From the tree's top, which is ""; absolute for a folder outside it.
    std::string path;
    // The files directly in it.
    uint32_t first = 0;
    uint32_t end = 0;
  };

  class Builder {
   public:
    void add(std::string_view path);
    // `names` each end with a zero byte.
    void add_folder(std::string_view path, std::string_view names);
    FileList finish() &&;

   private:
    std::map<std::string, std::string, PathOrder> names_by_folder_;
  };

  uint32_t size() const { return starts_.size() - 1; }
  const std::vector<Folder>& folders() const { return folders_; }

  std::string_view name(uint32_t file) const;
  const std::string& folder(uint32_t file) const;
  std::string path(uint32_t file) const;
  std::optional<uint32_t> find(std::string_view path) const;

  // Marks the files whose paths match a shell pattern, in any letter case. `*` matches `/` too.
  void ignore(const std::vector<std::string>& patterns);
  bool is_ignored(uint32_t file) const { return !ignored_.empty() && ignored_[file]; }
  // Whether it has the name of an image, and is not ignored.
  bool is_image(uint32_t file) const;

 private:
  std::vector<Folder> folders_;
  std::string names_;
  std::vector<uint64_t> starts_{0};
  std::vector<bool> ignored_;
};

// Paths within a tree, with "/" between their components and "" for the top.
std::string join_path(std::string_view folder, std::string_view name);
std::string_view parent_of(std::string_view path);
std::string_view name_of(std::string_view path);
// What follows `folder` in `path`; nothing when `path` is elsewhere.
std::optional<std::string_view> path_under(std::string_view path, std::string_view folder);

}  // namespace ferry::detail
