#include <ferry/sweep/plan.h>

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include <ferry/base/hash.h>
#include <ferry/base/random.h>
#include <ferry/base/text.h>
#include <ferry/data/folds.h>

namespace ferry {
namespace {

constexpr size_t kMostTrials = 100'000;
constexpr const char* kVaryHint =
    "write it as optimizer.lr=0.001,0.01 or, with --trials N, as optimizer.lr=log:0.001..0.1";

// Returns NaN for anything but a finite number.
double number_in(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() && std::isfinite(value) ? value : NAN;
}

// A comma inside brackets belongs to its value.
std::vector<std::string> split_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (const char letter : text) {
    depth += int{letter == '['} - int{letter == ']'};
    letter == ',' && depth == 0 ? void(values.emplace_back()) : values.back().push_back(letter);
  }
  for (std::string& value : values) value = std::string(trim(value));
  return values;
}

// One key, and the values that it takes.
class VariedKey {
 public:
  explicit VariedKey(const std::string& word) : key(trim(word.substr(0, word.find('=')))) {
    if (key.empty() || word.find('=') == word.npos)
      throw InputError("--vary cannot take `" + word + "`", kVaryHint);
    std::string_view text = trim(std::string_view(word).substr(word.find('=') + 1));
    is_logarithmic_ = text.starts_with("log:");
    if (is_logarithmic_) text.remove_prefix(4);
    const size_t dots = text.find("..");
    low_ = number_in(text.substr(0, dots));
    high_ = dots == text.npos ? NAN : number_in(text.substr(dots + 2));
    const bool is_range = !std::isnan(low_) && !std::isnan(high_);
    if (!is_logarithmic_ && !is_range) {
      values = split_values(text);
      if (std::set(values.begin(), values.end()).size() < values.size())
        throw InputError("--vary has a value twice in `" + word + "`", "remove one");
      return;
    }
    if (!is_range || low_ >= high_ || (is_logarithmic_ && low_ <= 0))
      throw InputError("--vary cannot take the range `" + word + "`", kVaryHint);

    is_whole_ = text.find_first_not_of("-0123456789") == dots &&
                text.find_first_not_of("-0123456789", dots + 2) == text.npos;
  }

  std::string draw(KeyedRandom& random) const {
    if (!values.empty()) return values[random.below(values.size())];
    const double top = is_whole_ ? high_ + 1 : high_;
    const double value = is_logarithmic_ ? std::exp(random.uniform(std::log(low_), std::log(top)))
                                         : random.uniform(low_, top);
    return is_whole_ ? fmt::format("{:.0f}", std::floor(value)) : fmt::format("{:.4g}", value);
  }

  std::string key;
  // It is empty for a range.
  std::vector<std::string> values;

 private:
  double low_ = 0;
  double high_ = 0;
  bool is_logarithmic_ = false;
  bool is_whole_ = false;
};

void require_few_trials(size_t count) {
  if (count > kMostTrials)
    throw InputError(fmt::format("the sweep has more than {} trials", human_count(kMostTrials)),
                     "draw some of them with --trials N");
}

// The last axis changes fastest.
std::vector<FlatSettings> grid_of(const std::vector<VariedKey>& axes) {
  std::vector<FlatSettings> points(1);
  for (const VariedKey& axis : axes) {
    if (axis.values.empty())
      throw InputError("the range of `" + axis.key + "` needs --trials N", kVaryHint);
    require_few_trials(points.size() * axis.values.size());
    for (FlatSettings& point : std::exchange(points, {})) {
      for (const std::string& value : axis.values) {
        point[axis.key] = value;
        points.push_back(point);
      }
    }
  }
  return points;
}

// Returns fewer if the axes do not have that many different points.
std::vector<FlatSettings> draws_of(const std::vector<VariedKey>& axes, size_t count,
                                   uint64_t seed) {
  require_few_trials(count);
  std::vector<FlatSettings> points;
  std::set<FlatSettings> seen;
  for (uint64_t attempt = 0; points.size() < count && attempt < 100 * count; ++attempt) {
    FlatSettings point;
    for (const VariedKey& axis : axes) {
      KeyedRandom random{seed, hash_bytes(axis.key), attempt};
      point[axis.key] = axis.draw(random);
    }
    if (seen.insert(point).second) points.push_back(point);
  }
  return points;
}

VariedKey counted_axis(const std::string& key, int64_t first, int count) {
  require_few_trials(count);
  VariedKey axis(fmt::format("{}={}", key, first));
  for (int step = 1; step < count; ++step) axis.values.push_back(std::to_string(first + step));
  return axis;
}

}  // namespace

SweepPlan::SweepPlan(const SweepOptions& options) : options(options), overrides(options.overrides) {
  if (options.seeds < 1 || options.draws < 0 || options.jobs < 0)
    throw InputError("--seeds, --trials and --jobs must be at least 1");
  if (options.folds != 0) overrides.push_back(fmt::format("data.folds={}", options.folds));
  const Settings base = settings_of({});
  if (!base.run_dir.empty())
    throw InputError("a sweep chooses each trial's `run.dir`", "remove that key, and give --out");
  overrides.push_back(
      fmt::format("data.split_seed={}", static_cast<int64_t>(seed_of_split(base.source))));

  folds = base.source.folds;

  std::vector<VariedKey> axes;
  std::vector<VariedKey> repeats{counted_axis("seed", base.seed, options.seeds)};
  std::set<std::string> keys{"run.dir", "data.folds", "data.fold"};
  if (options.seeds > 1) keys.insert("seed");
  for (const std::string& word : options.varied) {
    const VariedKey axis(word);
    if (!keys.insert(axis.key).second) {
      throw InputError(
          "--vary cannot take `" + axis.key + "`, which is varied already or is the sweep's own",
          "use each key once; --folds sets the folds");
    }
    axis.key == "seed" ? void(repeats[0] = axis) : axes.push_back(axis);
  }
  if (folds > 0) repeats.push_back(counted_axis("data.fold", 0, folds));

  const std::vector<FlatSettings> points =
      options.draws > 0 ? draws_of(axes, options.draws, base.seed) : grid_of(axes);
  const std::vector<FlatSettings> variants = grid_of(repeats);
  require_few_trials(points.size() * variants.size());
  for (int setting = 0; setting < std::ssize(points); ++setting) {
    for (int repeat = 0; repeat < std::ssize(variants); ++repeat) {
      Trial trial{fmt::format("setting{:0{}}", setting + 1, std::to_string(points.size()).size()),
                  setting, repeat, points[setting]};
      trial.changes.insert(variants[repeat].begin(), variants[repeat].end());
      const Settings settings = settings_of(trial);
      if (repeats[0].values.size() > 1) trial.name += fmt::format("-seed{}", settings.seed);
      if (folds > 0) trial.name += fmt::format("-fold{}", settings.source.fold);
      trials.push_back(std::move(trial));
    }
  }
}

Settings SweepPlan::settings_of(const Trial& trial) const {
  std::vector<std::string> words = overrides;
  for (const auto& [key, value] : trial.changes) words.push_back(c10::str(key, "=", value));
  return read_settings(Config::load(options.config, words));
}

std::string SweepPlan::describe(const Trial& trial) const {
  std::vector<std::string> parts;
  for (const auto& entry : trial.changes) {
    const auto differs = [&](const Trial& other) {
      return other.changes.at(entry.first) != entry.second;
    };
    if (std::ranges::any_of(trials, differs)) parts.push_back(entry.first + "=" + entry.second);
  }
  return join(parts, " ");
}

}  // namespace ferry
