#include <ferry/experiment/resuming.h>

#include <algorithm>
#include <set>
#include <vector>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/config/keys.h>
#include <ferry/config/read_flat.h>
#include <ferry/experiment/released_defaults.h>
#include <ferry/platform/windows_path.h>
#include <ferry/run/marker.h>
#include <ferry/run/resume_rules.h>
#include <ferry/tensor/gpu.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

std::string value_in(const FlatSettings& settings, const std::string& key) {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

std::string path_in(const FlatSettings& settings, const std::string& key) {
  std::string path;
  if (!settings.contains(key)) return path;
  read_flat({{key, settings.at(key)}}, kMarkerFile, [&](Keys& keys) { keys.add(key, path); });
  return path;
}

bool is_class_weighting(const std::string& key) {
  return key == "loss.balance" || key == "loss.class_weights";
}

// Returns the keys that the config leaves to Ferry. What only suits the run to its machine does not
// count.
std::set<std::string> open_keys(const Settings& asked) {
  const KeyTraits traits = key_traits(asked);
  std::set<std::string> open;
  for (const auto& [key, value] : flat_settings(asked)) {
    const bool is_from_data = traits.has(key, detail::kFromData);
    if (traits.has(key, detail::kHarmless) && !is_from_data) continue;
    if (is_class_weighting(key) ? asked.task_options.balance
                                : value == "auto" || (is_from_data && value == "[]")) {
      open.insert(key);
    }
  }
  return open;
}

// The first release did not. Later ones always record at least the root.
bool records_open_keys(const FlatSettings& saved) {
  return saved.contains(kAskedPrefix + std::string("data.root"));
}

bool was_open(const FlatSettings& saved, const std::string& key) {
  if (records_open_keys(saved)) return saved.contains(kAskedPrefix + key);
  // Any value may then have been chosen, apart from those that `auto` never gave.
  if (is_class_weighting(key)) return value_in(saved, "loss.class_weights") != "[]";
  return !key.ends_with(".name");
}

bool is_same_data(const Settings& asked, const FlatSettings& saved) {
  const std::string& typed = asked.source.root;
  const std::string root = path_in(saved, "data.root");
  std::error_code ignored;
  if (const fs::path path = user_path(typed); fs::exists(path, ignored)) {
    return fs::equivalent(path, root, ignored);
  }
  // It is a dataset's name, or empty.
  const std::string typed_before = kAskedPrefix + std::string("data.root");
  return typed == root || (saved.contains(typed_before) && typed == path_in(saved, typed_before));
}

// The run holds the full path of the file, which need not exist any more.
bool are_same_weights(const Settings& asked, const FlatSettings& saved, bool may_have_moved) {
  const fs::path file = path_in(saved, "model.weights");
  if (asked.weights == file.native()) return true;
  if (asked.weights.empty() || !file.is_absolute()) return false;
  fs::path named;
  try {
    named = fs::absolute(user_path(asked.weights) / "").lexically_normal().parent_path();
  } catch (const InputError&) {
    // Their Windows drive is no longer mounted, so only the name can be compared.
    named = asked.weights.substr(asked.weights.find_last_of("/\\") + 1);
    may_have_moved = true;
  }
  std::error_code ignored;
  const auto is_named = [&](const fs::path& old) {
    return named == old || fs::equivalent(named, old, ignored) ||
           (may_have_moved && named.filename() == old.filename() && !fs::exists(file, ignored));
  };
  // A folder stands for the weights in it.
  return is_named(file) || (!fs::is_regular_file(named, ignored) && is_named(file.parent_path()));
}

FlatSettings choices_of(const FlatSettings& saved, const Settings& asked, bool run_is_named) {
  FlatSettings choices;
  for (const std::string& key : open_keys(asked)) {
    if (saved.contains(key) && was_open(saved, key)) {
      choices[key] = saved.at(key);
    } else if (!saved.contains(key) && kFirstReleaseValues.contains(key)) {
      choices[key] = kFirstReleaseValues.at(key);
    }
  }
  if (saved.contains("model.weights") && are_same_weights(asked, saved, run_is_named)) {
    choices["model.weights"] = saved.at("model.weights");
  }
  return choices;
}

bool is_same_run(const Settings& asked, const FlatSettings& saved) {
  // A Trainer's own run has no model or data in its settings.
  if (!saved.contains("data.root") || !is_same_data(asked, saved)) return false;
  FlatSettings now = choices_of(saved, asked, false);
  now.merge(flat_settings(asked));
  now.erase("data.root");
  const Differences differences = compare_settings(saved, now, key_traits(asked));
  return differences.refused.empty() && differences.allowed.empty();
}

std::optional<FlatSettings> settings_of_run(const fs::path& folder) {
  try {
    return read_marker(Directory(folder));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

fs::path find_same_run(const Settings& asked) {
  std::vector<std::string> names = Directory().list(kRunsFolder);
  std::ranges::reverse(names);
  for (const std::string& name : names) {
    fs::path run = fs::path(kRunsFolder) / name;
    const std::optional<FlatSettings> saved = settings_of_run(run);
    if (!saved || !is_same_run(asked, *saved)) continue;
    log::info("resume     " + run.string() + " is the newest run with this config");
    if (!records_open_keys(*saved)) {
      log::warn(run.string() +
                " is from an earlier release, which did not record which keys were `auto`; they "
                "now take that run's values. Give run.dir if you meant another run");
    }
    return run;
  }
  log::info("resume     no run under runs/ has this config");
  return {};
}

std::optional<Resumption> prepare_resume(const RunOptions& options, const Settings& asked) {
  std::error_code ignored;
  if (options.dir.empty() || !fs::exists(options.dir / kCheckpointFolder, ignored)) {
    return std::nullopt;
  }
  LockedRun run(options);
  if (!run.checkpoint) return std::nullopt;
  const FlatSettings& saved = run.checkpoint->settings;
  FlatSettings choices = choices_of(saved, asked, !asked.run_dir.empty());
  // The precision that suited a GPU does not suit the CPU, nor the other way round.
  const bool on_cpu = asked.device == "cpu" || !gpu_available();
  if (on_cpu != (value_in(saved, "device") == "cpu")) choices.erase("train.precision");

  // The keys that stay open are compared later, once the data has settled them.
  FlatSettings stated = flat_settings(asked);
  for (const std::string& key : open_keys(asked)) stated.erase(key);
  FlatSettings known = choices;
  known.merge(stated);
  require_resumable(options.dir, saved, known, key_traits(asked));
  return Resumption{std::move(run), std::move(choices)};
}

void record_open_keys(FlatSettings& settings, const Settings& asked, const FlatSettings& before) {
  const std::set<std::string> open = open_keys(asked);
  for (const auto& [key, value] : flat_settings(asked)) {
    const std::string entry = kAskedPrefix + key;
    if (open.contains(key) || key == "data.root") {
      settings[entry] = value;
    } else if (before.contains(entry) && value_in(before, key) == value) {
      // A resume with the run's own config.yaml states every choice, and changes none.
      settings[entry] = before.at(entry);
    }
  }
}

}  // namespace ferry
