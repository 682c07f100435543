#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace ferry {

/// The values that a number may take.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool low_included = true;
  bool high_included = true;

  static Range at_least(double low) { return {.low = low}; }
  static Range above(double low) { return {.low = low, .low_included = false}; }
  static Range between(double low, double high) { return {.low = low, .high = high}; }
  /// From 0 up to, but not including, 1.
  static Range fraction() { return {.low = 0, .high = 1, .high_included = false}; }
};

namespace detail {

// What a key means to a run that has begun. A resume may not change a key that has none of these.
enum KeyTrait : unsigned {
  // A resume may change it. The checkpoint then starts another run, such as one at a lower rate.
  kMayChange = 1,
  // A resume may change it, and the run stays the same run.
  kHarmless = 2,
  // The ranks of one run may differ in it.
  kPerHost = 4,
  // `eval`, `predict` and `export` give the same results whatever its value.
  kTrainingOnly = 8,
  // If it is `auto` or empty, the data decides it, and a resume takes the run's own value.
  kFromData = 16,
  // It only suits the run to its machine.
  kTuning = kHarmless | kPerHost,
};

}  // namespace detail

/// One section of a config. Each option struct has one function that names its keys:
///
///   void declare(Keys& keys, SgdOptions& options) {
///     keys.add("lr", options.lr, Range::above(0));
///   }
///
/// That function both fills the struct from YAML and writes the struct to a run's config.yaml.
/// A key that is not in the config leaves its member as it was. An optional member is `auto`
/// in YAML while it is empty.
class Keys {
 public:
  virtual ~Keys() = default;

  virtual void add(const std::string& key, bool& value) = 0;
  virtual void add(const std::string& key, int64_t& value, Range range = {}) = 0;
  virtual void add(const std::string& key, double& value, Range range = {}) = 0;
  virtual void add(const std::string& key, std::string& value) = 0;
  virtual void add(const std::string& key, std::vector<double>& values, Range range = {}) = 0;
  virtual void add(const std::string& key, std::vector<std::string>& values) = 0;
  /// A word out of `choices`.
  virtual void choose(const std::string& key, std::string& value,
                      const std::vector<std::string>& choices) = 0;
  virtual void section(const std::string& key, const std::function<void(Keys&)>& declare) = 0;

  /// Fails, naming where `key` was set. For combinations that no single range rules out.
  /// Does nothing while a config is being written.
  virtual void reject(const std::string& key, const std::string& problem,
                      const std::string& hint) = 0;

  /// For a key that takes either a number or a list: whether it is a list from here on, given
  /// whether its member is one now.
  virtual bool is_list(const std::string& /*key*/, bool is_list_now) { return is_list_now; }

  /// Says what the next key means, for the command `keys`.
  virtual Keys& about(const std::string& /*meaning*/) { return *this; }

  // For Ferry's own use: gives detail::KeyTraits to the next key, or to all of the next section.
  virtual Keys& with(unsigned /*traits*/) { return *this; }

  void add(const std::string& key, int& value, Range range = {});
  /// `[low, high]`, in that order.
  void add(const std::string& key, std::array<double, 2>& interval, Range range = {});

  template <class T, class... Limits>
  void add(const std::string& key, std::optional<T>& value, Limits... limits) {
    if (is_auto(key, !value.has_value())) return value.reset();
    if (!value) value.emplace();
    add(key, *value, limits...);
  }

  template <class Enum>
  void choose(const std::string& key, Enum& value,
              const std::vector<std::pair<std::string, Enum>>& choices) {
    std::vector<std::string> words;
    std::string chosen;
    for (const auto& [word, meaning] : choices) {
      words.push_back(word);
      if (meaning == value && chosen.empty()) chosen = word;
    }
    choose(key, chosen, words);
    for (const auto& [word, meaning] : choices) {
      if (word == chosen) value = meaning;
    }
  }

 protected:
  /// Whether `key` is `auto` from here on, given whether its member is empty now.
  virtual bool is_auto(const std::string& key, bool empty) = 0;
};

}  // namespace ferry
