#include <ferry/data/folds.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <ferry/base/random.h>

namespace ferry {
namespace {

// These bound the search, whose exchanges take time in the square of the number of groups.
constexpr size_t kMostGroupsToExchange = 1000;
constexpr size_t kGroupsInAllAttempts = 2000;
constexpr size_t kMostAttempts = 16;
constexpr int kMostRounds = 20;

// Each stratum that a group has, and the group's fraction of that stratum.
using GroupShares = std::vector<std::pair<uint32_t, double>>;

// Puts groups into parts. Its cost is that of scikit-learn's StratifiedGroupKFold: the sum, over
// the strata, of how far the parts' fractions of that stratum are from the wanted ones.
class Partition {
 public:
  Partition(const std::vector<GroupShares>& groups, const std::vector<double>& wanted,
            size_t strata)
      : groups_(&groups),
        parts_(groups.size()),
        members_(wanted.size()),
        excess_(strata, wanted),
        squares_(strata) {
    for (size_t stratum = 0; stratum < strata; ++stratum) {
      for (double& excess : excess_[stratum]) {
        excess = -excess;
        squares_[stratum] += excess * excess;
      }
      cost_ += std::sqrt(squares_[stratum]);
    }
  }

  // The first groups go to different parts, so that none stays empty.
  void fill(const std::vector<uint32_t>& order) {
    for (size_t at = 0; at < order.size(); ++at) {
      add(order[at], at < members_.size() ? at : best_part(order[at], 0), 1);
    }
    for (int round = 0; round < kMostRounds; ++round) {
      const double before = cost_;
      for (const uint32_t group : order) {
        move_to_best(group);
        if (order.size() > kMostGroupsToExchange) continue;
        for (const uint32_t other : order) try_exchange(group, other);
      }
      if (!is_below(cost_, before)) break;
    }
  }

  double cost() const { return cost_; }
  uint32_t part_of(uint32_t group) const { return parts_[group]; }

 private:
  // Rounding must not decide.
  static bool is_below(double cost, double other) { return cost < other - 1e-7; }

  void add(uint32_t group, uint32_t part, int sign) {
    parts_[group] = part;
    members_[part] += sign;
    for (const auto& [stratum, share] : (*groups_)[group]) {
      double& excess = excess_[stratum][part];
      double& squares = squares_[stratum];
      cost_ -= std::sqrt(std::max(squares, 0.0));
      squares -= excess * excess;
      excess += sign * share;
      squares += excess * excess;
      cost_ += std::sqrt(std::max(squares, 0.0));
    }
  }

  void move(uint32_t group, uint32_t part) {
    add(group, parts_[group], -1);
    add(group, part, 1);
  }

  // For a group that is in no part. Of equal parts, the one with the fewest groups wins.
  uint32_t best_part(uint32_t group, uint32_t best) {
    const auto cost_in = [&](uint32_t part) {
      add(group, part, 1);
      const double cost = cost_;
      add(group, part, -1);
      return cost;
    };
    double lowest = cost_in(best);
    for (uint32_t part = 0; part < members_.size(); ++part) {
      const double cost = cost_in(part);
      if (!is_below(cost, lowest) && (is_below(lowest, cost) || members_[part] >= members_[best]))
        continue;
      lowest = cost;
      best = part;
    }
    return best;
  }

  void move_to_best(uint32_t group) {
    const uint32_t from = parts_[group];
    if (members_[from] == 1) return;
    add(group, from, -1);
    add(group, best_part(group, from), 1);
  }

  void try_exchange(uint32_t one, uint32_t other) {
    const uint32_t first = parts_[one];
    const uint32_t second = parts_[other];
    if (first >= second) return;
    const double before = cost_;
    move(one, second);
    move(other, first);
    if (is_below(cost_, before)) return;
    move(one, first);
    move(other, second);
  }

  const std::vector<GroupShares>* groups_;
  std::vector<uint32_t> parts_;
  std::vector<int64_t> members_;
  // By stratum and part, and then their sum of squares by stratum.
  std::vector<std::vector<double>> excess_;
  std::vector<double> squares_;
  double cost_ = 0;
};

// Returns each sample's part.
std::vector<uint32_t> assign_groups(const std::vector<RankedSample>& samples,
                                    const std::vector<std::string>& names,
                                    const std::vector<double>& wanted, uint64_t seed) {
  std::map<std::string_view, std::map<uint32_t, double>> counts;
  std::vector<double> totals(std::ranges::max(samples, {}, &RankedSample::stratum).stratum + 1);
  for (size_t at = 0; at < samples.size(); ++at) {
    ++counts[names[at]][samples[at].stratum];
    ++totals[samples[at].stratum];
  }
  if (counts.size() < wanted.size()) {
    throw InputError(
        fmt::format("this split needs at least {} groups, and data.group finds {}, such as `{}`",
                    wanted.size(), counts.size(), names[0]),
        "check data.group, or lower data.folds");
  }
  std::vector<GroupShares> groups;
  std::vector<double> sizes;
  std::map<std::string_view, uint32_t> numbers;
  for (const auto& [name, by_stratum] : counts) {
    numbers[name] = groups.size();
    groups.emplace_back(by_stratum.begin(), by_stratum.end());
    double& size = sizes.emplace_back();
    for (auto& [stratum, share] : groups.back()) size += share /= totals[stratum];
  }

  std::optional<Partition> best;
  const size_t attempts =
      std::clamp<size_t>(kGroupsInAllAttempts / groups.size(), 1, kMostAttempts);
  for (uint64_t attempt = 0; attempt < attempts; ++attempt) {
    // Large groups go first, roughly, so that the small ones can even the parts out.
    std::vector<double> priorities = sizes;
    KeyedRandom random{seed, attempt};
    for (double& priority : priorities) priority *= random.uniform(0.5, 1);
    std::vector<uint32_t> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](uint32_t group) { return -priorities[group]; });
    Partition partition(groups, wanted, totals.size());
    partition.fill(order);
    if (!best || partition.cost() < best->cost()) best = std::move(partition);
  }
  std::vector<uint32_t> parts(samples.size());
  for (size_t at = 0; at < parts.size(); ++at) parts[at] = best->part_of(numbers[names[at]]);
  return parts;
}

// Each stratum goes on where the last one ended, so the folds' sizes differ by one at most.
std::vector<uint32_t> deal_into_folds(const std::vector<RankedSample>& samples, size_t folds) {
  if (samples.size() < folds) {
    throw InputError(fmt::format("{} samples cannot make {} folds", samples.size(), folds),
                     "lower data.folds");
  }
  std::vector<uint32_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](uint32_t at) { return std::pair(samples[at].stratum, samples[at].rank); });
  std::vector<uint32_t> parts(samples.size());
  for (size_t place = 0; place < order.size(); ++place) parts[order[place]] = place % folds;
  return parts;
}

}  // namespace

HeldOut draw_split(const std::vector<RankedSample>& samples, const std::vector<std::string>& groups,
                   const SourceOptions& options, size_t classes) {
  const double fraction = options.val_fraction;
  if (options.folds == 1 || options.folds < 0 || options.fold < 0 ||
      options.fold >= std::max(options.folds, 1)) {
    throw InputError(fmt::format("there is no fold {} of {}", options.fold, options.folds),
                     "give 2 or more folds; they count from 0");
  }
  if (options.folds == 0 && groups.empty()) {
    const bool has_room =
        fraction * static_cast<double>(samples.size()) >= static_cast<double>(classes);
    return hold_out(samples, fraction, options.val_every_class.value_or(has_room));
  }
  const std::vector<double> wanted = options.folds > 0
                                         ? std::vector(options.folds, 1.0 / options.folds)
                                         : std::vector{fraction, 1 - fraction};
  const std::vector<uint32_t> parts =
      groups.empty() ? deal_into_folds(samples, wanted.size())
                     : assign_groups(samples, groups, wanted, seed_of_split(options));
  HeldOut split;
  for (int64_t index = 0; index < std::ssize(parts); ++index) {
    (std::cmp_equal(parts[index], options.fold) ? split.val : split.train).push_back(index);
  }
  return split;
}

std::vector<RankedSample> ranked_at_random(const std::vector<uint32_t>& strata, uint64_t seed) {
  std::vector<uint32_t> order(strata.size());
  std::iota(order.begin(), order.end(), 0);
  KeyedRandom{seed}.shuffle(std::span(order));
  std::vector<RankedSample> samples(strata.size());
  for (size_t rank = 0; rank < order.size(); ++rank)
    samples[order[rank]] = {strata[order[rank]], rank};
  return samples;
}

}  // namespace ferry
