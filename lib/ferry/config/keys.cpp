#include <ferry/config/keys.h>

#include <algorithm>

namespace ferry {

void Keys::add(const std::string& key, int& value, Range range) {
  range.low = std::max<double>(range.low, std::numeric_limits<int>::min());
  range.high = std::min<double>(range.high, std::numeric_limits<int>::max());
  int64_t wide = value;
  add(key, wide, range);
  value = static_cast<int>(wide);
}

void Keys::add(const std::string& key, std::array<double, 2>& interval, Range range) {
  std::vector<double> ends(interval.begin(), interval.end());
  add(key, ends, range);
  if (ends.size() != 2 || ends[0] > ends[1]) {
    return reject(key, "must be two numbers, the lower first", "write it as [low, high]");
  }
  interval = {ends[0], ends[1]};
}

}  // namespace ferry
