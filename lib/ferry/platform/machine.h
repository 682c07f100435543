#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ferry {

// This machine, or one whose /proc, /sys, /etc, /usr and /mnt were captured under a folder.
// Every path given to or returned by platform/ is as that machine sees it.
class Machine {
 public:
  Machine() = default;
  explicit Machine(const std::filesystem::path& root);

  bool is_live() const { return root_.empty(); }

  // `path` made absolute, with its symlinks followed as far as it exists. They never lead out of
  // a captured tree.
  std::filesystem::path resolve(const std::filesystem::path& path) const;
  // Where this process finds `path`.
  std::filesystem::path locate(const std::filesystem::path& path) const;

  bool exists(const std::filesystem::path& path) const;
  // A file of up to 16 MiB; nothing when it cannot be read.
  std::optional<std::string> read(const std::filesystem::path& file) const;
  // What a symlink holds; nothing when `link` is none.
  std::optional<std::string> link_target(const std::filesystem::path& link) const;
  // From the environment; in a captured tree, from its /proc/self/environ.
  std::optional<std::string> variable(const std::string& name) const;

 private:
  std::filesystem::path root_;
};

}  // namespace ferry
