#pragma once

#include <algorithm>
#include <any>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <ferry/base/error.h>
#include <ferry/base/text.h>

namespace ferry {

// What a config's `name` and `options` hold.
struct Choice {
  std::string name = "auto";
  std::any options;

  bool is_chosen() const { return name != "auto"; }
};

// The things of one kind that a config can name. Any thread may use it.
template <class Entry>
class Catalog {
 public:
  // `noun` is what messages call an entry. `reserved` is a name with another meaning.
  Catalog(std::string noun, std::string reserved, std::map<std::string, Entry> entries = {})
      : noun_(std::move(noun)), reserved_(std::move(reserved)), entries_(std::move(entries)) {}

  // An entry that `gives_way` is replaced by a new one of its name.
  void add(const std::string& name, Entry entry,
           const std::function<bool(const Entry&)>& gives_way = {}) {
    if (name.empty()) throw Error("a " + noun_ + " needs a name");
    const std::lock_guard lock(mutex_);
    // A config's choices ignore case.
    const std::string lower = ascii_lower(name);
    const auto is_same = [&](const auto& other) { return ascii_lower(other.first) == lower; };
    const auto old = std::ranges::find_if(entries_, is_same);
    if (old != entries_.end() && gives_way && gives_way(old->second)) {
      replaced_.push_back(entries_.extract(old));
    } else if (lower == reserved_ || old != entries_.end()) {
      throw Error("a " + noun_ + " named `" + name + "` is already registered",
                  "choose another name");
    }
    entries_.emplace(name, std::move(entry));
  }

  // In alphabetical order.
  std::vector<std::string> names() const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> all;
    all.reserve(entries_.size());
    for (const auto& entry : entries_) all.push_back(entry.first);
    return all;
  }

  // With the reserved one.
  std::vector<std::string> choices() const {
    std::vector<std::string> all = names();
    all.insert(std::ranges::lower_bound(all, reserved_), reserved_);
    return all;
  }

  // Entries are never destroyed, so the result stays valid.
  const Entry& at(const std::string& name) const {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
    }
    const std::string nearest = nearest_name(name, choices());
    throw InputError(
        "unknown " + noun_ + " `" + name + "`",
        nearest.empty() ? "choose from " + join(choices()) : "did you mean `" + nearest + "`?");
  }

 private:
  std::string noun_;
  std::string reserved_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::vector<typename std::map<std::string, Entry>::node_type> replaced_;
};

}  // namespace ferry
