// A config once inheritance and overrides are applied: text under dotted keys.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace ferry {

struct ConfigValue {
  enum class Kind { empty, scalar, list };

  Kind kind = Kind::empty;
  // One for a scalar.
  std::vector<std::string> items;
  // "resnet18.yaml:14" or "command line".
  std::string where;
  // Values that were applied later have a higher one.
  int order = 0;
};

struct ConfigValues {
  std::map<std::string, ConfigValue> by_key;
};

}  // namespace ferry
