#include <ferry/run/resume_rules.h>

#include <fmt/core.h>

#include <set>

namespace ferry {
namespace {

bool is_harmless(const std::string& key) {
  static const std::set<std::string> keys{"device",
                                          "run.dir",
                                          "data.workers",
                                          "data.stage",
                                          "data.cache",
                                          "data.pin_memory",
                                          "data.prefetch",
                                          "train.epochs",
                                          "train.max_steps",
                                          "train.patience",
                                          "data.cache_gpu_gib",
                                          "data.cache_ram_gib",
                                          "data.stall_seconds",
                                          "data.max_unreadable",
                                          "train.cuda_graph",
                                          "train.gpu_memory_gib",
                                          "train.checkpoint_every_steps",
                                          "train.checkpoint_every_minutes"};
  return keys.contains(key);
}

bool is_allowed(const std::string& key) {
  // A dataset that has only moved is told from another by the `dataset.` entries.
  static const std::set<std::string> keys{"data.root",
                                          "model.file",
                                          "optimizer.lr",
                                          "optimizer.clip_norm",
                                          "optimizer.weight_decay",
                                          "train.precision",
                                          "train.deterministic"};
  return keys.contains(key) || key.starts_with("schedule.");
}

std::string shortened(const std::string& value) {
  constexpr size_t kLongest = 200;
  return value.size() > kLongest ? value.substr(0, kLongest) + "..." : value;
}

}  // namespace

Differences compare_settings(const FlatSettings& before, const FlatSettings& now) {
  Differences differences;
  for (const auto& [key, value] : now) {
    const auto old = before.find(key);
    if (old == before.end() || old->second == value) continue;
    auto& list = is_harmless(key)  ? differences.harmless
                 : is_allowed(key) ? differences.allowed
                                   : differences.refused;
    list.push_back(fmt::format("{}: {} -> {}", key, shortened(old->second), shortened(value)));
  }
  return differences;
}

}  // namespace ferry
