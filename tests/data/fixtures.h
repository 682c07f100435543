#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <ferry/data/source.h>

#include "support/support.h"

namespace ferry::test {

// A folder for data, with a cache of its own while it lives.
class Sandbox : public TempDir {
 public:
  Sandbox();
  ~Sandbox();

  // Each file, under data/, holds its own path.
  void add(const std::vector<std::string>& paths) const;
  // data/c0/0.jpg, data/c1/1.jpg and so on, in four classes, with differing content.
  void add_photos(int count, size_t bytes) const;

  std::filesystem::path data() const { return path() / "data"; }
  SourceOptions options(const std::string& inside = "") const {
    return {.root = data() / inside, .val_fraction = 0};
  }
  // The one cache entry.
  std::filesystem::path entry() const;
  // What Ferry logs while `action` runs.
  std::string log_of(const std::function<void()>& action) const;
};

// "CLASS=CONTENT" for each sample, with spaces between.
std::string contents(const Source& source, const Dataset& split);

// Reads every training sample from several threads, and returns a hash of it all.
uint64_t read_all(const Source& source);

// A folder behind benchmarks/slowmount.cpp. False where FUSE cannot mount.
class SlowDrive {
 public:
  struct Counts {
    long stats = 0;
    long opens = 0;
    long listings = 0;
    long reads = 0;
    long bytes_read = 0;
    bool operator==(const Counts&) const = default;
  };

  explicit SlowDrive(const Sandbox& sandbox, int fail_every = 0);
  ~SlowDrive() { unplug(); }
  explicit operator bool() const { return mounted_; }

  const std::filesystem::path& path() const { return path_; }
  SourceOptions options() const { return {.root = path_, .val_fraction = 0}; }
  Counts counts() const;
  void unplug();

 private:
  std::filesystem::path path_;
  bool mounted_ = false;
};

// A tmpfs of this size at `point`. False without the right to mount.
class SmallDisk {
 public:
  SmallDisk(std::filesystem::path point, int kibibytes);
  ~SmallDisk();
  explicit operator bool() const { return mounted_; }

 private:
  std::filesystem::path point_;
  bool mounted_ = false;
};

}  // namespace ferry::test
