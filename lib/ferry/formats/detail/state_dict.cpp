#include <ferry/formats/detail/state_dict.h>

#include <algorithm>
#include <array>

#include <ferry/base/text.h>

namespace ferry::formats {
namespace {
using Kind = PickleValue::Kind;

constexpr int kMaxEntryDepth = 3;
constexpr size_t kMaxNameBytes = 512;
// Shared values would otherwise let a small file describe an endless walk.
constexpr int64_t kMaxVisits = 4'000'000;
constexpr int64_t kMaxTensors = 100'000;

// In order of preference.
constexpr std::array kCustomaryKeys{"state_dict", "model_state_dict", "model_state", "model",
                                    "net",        "network",          "weights",     "module"};

bool is_tensor(const PickleValue& value) {
  return value.kind == Kind::object && value.maker->text.starts_with("_rebuild_");
}

bool is_training_state(const std::string& key) {
  const std::string lower = ascii_lower(key);
  return std::ranges::any_of(std::array{"optim", "sched", "scaler", "rng", "callbacks"},
                             [&](const char* word) { return lower.find(word) != lower.npos; });
}

std::string joined(const std::string& path, std::string_view key) {
  if (path.size() + key.size() >= kMaxNameBytes) throw Unsound("a name is over 512 bytes long");
  return path.empty() ? std::string(key) : path + "." + std::string(key);
}

class Search {
 public:
  std::vector<StateDict> in(const PickleValue& value, const std::string& entry, int depth) {
    StateDict own{.entry = entry};
    if (member(value.state, "_modules") != nullptr) {
      add_module(value, "", own);
      return {own};
    }
    // An optimizer's state, under whatever name.
    if (depth > kMaxEntryDepth || member(&value, "param_groups") != nullptr) return {};
    for (const char* key : kCustomaryKeys) {
      if (const PickleValue* child = member(&value, key)) {
        if (auto found = in(*child, joined(entry, key), depth + 1); !found.empty()) return found;
      }
    }

    add_tensors(&value, "", own);
    std::vector<StateDict> found;
    for_each_child(&value, [&](const std::string& key, const PickleValue& child) {
      if (is_tensor(child) || is_training_state(key)) return;
      for (StateDict& inner : in(child, joined(entry, key), depth + 1)) {
        // Smaller ones are a state dict's extras.
        if (inner.tensors.size() > own.tensors.size()) found.push_back(std::move(inner));
      }
    });
    if (found.empty() && !own.tensors.empty()) found.push_back(std::move(own));
    return found;
  }

 private:
  void visit(const PickleValue& value) {
    visits_ += 1 + std::ssize(value.items) / 8;
    if (visits_ > kMaxVisits) throw Unsound("its pickle repeats itself too often");
  }

  const PickleValue* member(const PickleValue* dict, std::string_view key) {
    if (dict == nullptr) return nullptr;
    visit(*dict);
    return dict->find(key);
  }

  // Children that are plain values, or under a key that is no name, are passed over.
  template <class Action>
  void for_each_child(const PickleValue* parent, const Action& action) {
    if (parent == nullptr) return;
    visit(*parent);
    const size_t step = parent->is_dict() ? 2 : 1;
    for (size_t at = 0; at < parent->items.size(); at += step) {
      const PickleValue& key = *parent->items[at];
      const PickleValue& child = *parent->items[at + step - 1];
      if (child.kind != Kind::object && child.kind != Kind::dict) continue;
      visit(child);
      if (step == 1) {
        action(std::to_string(at), child);
      } else if (key.kind == Kind::text && key.text.size() < kMaxNameBytes / 2) {
        action(std::string(key.text), child);
      }
    }
  }

  void add_tensors(const PickleValue* dict, const std::string& prefix, StateDict& into) {
    if (dict == nullptr || !dict->is_dict()) return;
    for_each_child(dict, [&](const std::string& key, const PickleValue& child) {
      if (!is_tensor(child)) return;
      if (++tensors_ > kMaxTensors) throw Unsound("it has more than 100,000 tensors");
      into.tensors[joined(prefix, key)] = &child;
    });
  }

  // What `state_dict()` would return, for a model that was saved whole. The limit on a name's
  // length ends a module that contains itself.
  void add_module(const PickleValue& module, const std::string& prefix, StateDict& into) {
    add_tensors(member(module.state, "_parameters"), prefix, into);
    add_tensors(member(module.state, "_buffers"), prefix, into);
    for_each_child(member(module.state, "_modules"),
                   [&](const std::string& key, const PickleValue& child) {
                     if (!key.empty()) add_module(child, joined(prefix, key), into);
                   });
  }

  int64_t visits_ = 0;
  int64_t tensors_ = 0;
};

}  // namespace

std::vector<StateDict> find_state_dicts(const PickleValue& root) {
  std::vector<StateDict> found = Search().in(root, "", 0);
  // A tensor or two beside the model, such as a best score, is no rival to it.
  size_t most = 1;
  for (const StateDict& dict : found) most = std::max(most, dict.tensors.size());
  std::erase_if(found, [&](const StateDict& dict) { return dict.tensors.size() * 4 < most; });
  // Nor is its moving average.
  const auto is_average = [](const StateDict& dict) {
    return ascii_lower(dict.entry).find("ema") != std::string::npos;
  };
  if (!std::ranges::all_of(found, is_average)) std::erase_if(found, is_average);
  return found;
}

}  // namespace ferry::formats
