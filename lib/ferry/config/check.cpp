#include <fmt/core.h>

#include <cmath>

#include <ferry/base/error.h>
#include <ferry/config/keys.h>
#include <ferry/config/write.h>

namespace ferry {
namespace {

class Checker final : public Keys {
 public:
  void add(const std::string&, bool&) override {}
  void add(const std::string&, std::string&) override {}
  void add(const std::string&, std::vector<std::string>&) override {}
  void choose(const std::string&, std::string&, const std::vector<std::string>&) override {}

  void add(const std::string& key, int64_t& value, Range range) override {
    auto real = static_cast<double>(value);
    add(key, real, range);
  }

  void add(const std::string& key, double& value, Range range) override {
    const bool above = range.low_included ? value >= range.low : value > range.low;
    const bool below = range.high_included ? value <= range.high : value < range.high;
    if (above && below && std::isfinite(value)) return;
    reject(key, fmt::format("cannot be {}", value),
           fmt::format("it must lie in {}{}, {}{}", range.low_included ? '[' : '(', range.low,
                       range.high, range.high_included && std::isfinite(range.high) ? ']' : ')'));
  }

  void add(const std::string& key, std::vector<double>& values, Range range) override {
    for (double& value : values) add(key, value, range);
  }

  void section(const std::string& key, const std::function<void(Keys&)>& declare) override {
    const std::string outer = std::exchange(prefix_, prefix_ + key + ".");
    declare(*this);
    prefix_ = outer;
  }

  void reject(const std::string& key, const std::string& problem,
              const std::string& hint) override {
    throw InputError(fmt::format("`{}{}` {}", prefix_, key, problem), hint);
  }

 protected:
  bool is_auto(const std::string&, bool empty) override { return empty; }

 private:
  std::string prefix_;
};

}  // namespace

void check_options(const DeclareKeys& declare) {
  Checker checker;
  declare(checker);
}

}  // namespace ferry
