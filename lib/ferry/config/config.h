#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace ferry {

class Keys;
struct ConfigValues;

/// Names every key that a program knows.
using DeclareKeys = std::function<void(Keys&)>;

/// A YAML file, over the files that its `base` key names, under `key=value` overrides.
class Config {
 public:
  /// A bare file name is also looked up among the shipped configs.
  static Config load(const std::filesystem::path& file,
                     const std::vector<std::string>& overrides = {});

  /// Fills the declared members. A wrong value, or a key that was not declared, is an InputError
  /// that says where it was written.
  void read(const DeclareKeys& declare) const;

  /// One value as it was written, unchecked; empty when it is not set.
  std::string text(const std::string& dotted_key) const;

  const std::filesystem::path& file() const { return file_; }

 private:
  std::filesystem::path file_;
  std::shared_ptr<const ConfigValues> values_;
};

}  // namespace ferry
