#include <ferry/data/hold_out.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace ferry {

HeldOut hold_out(const std::vector<RankedSample>& samples, double fraction, bool every_stratum) {
  std::map<uint32_t, std::vector<std::pair<uint64_t, uint32_t>>> strata;
  for (uint32_t index = 0; index < samples.size(); ++index) {
    strata[samples[index].stratum].emplace_back(samples[index].rank, index);
  }
  fraction = std::max(fraction, 1.0 / samples.size());
  std::vector<bool> is_held(samples.size());
  int64_t seen = 0;
  int64_t taken = 0;
  for (auto& [stratum, members] : strata) {
    const int64_t size = std::ssize(members);
    seen += size;
    // Rounding is carried from stratum to stratum, so that the total is right too.
    const int64_t most = std::min<int64_t>(size - 1, std::ceil(size * fraction));
    const int64_t count = std::clamp<int64_t>(std::llround(seen * fraction) - taken,
                                              every_stratum && size > 1 ? 1 : 0, most);
    std::nth_element(members.begin(), members.begin() + count, members.end());
    for (int64_t place = 0; place < count; ++place) is_held[members[place].second] = true;
    taken += count;
  }
  HeldOut split;
  for (int64_t index = 0; index < std::ssize(samples); ++index) {
    (is_held[index] ? split.val : split.train).push_back(index);
  }
  return split;
}

}  // namespace ferry
