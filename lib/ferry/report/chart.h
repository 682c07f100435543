#pragma once

#include <string>
#include <vector>

#include <ferry/run/progress.h>

namespace ferry::report {

struct Curve {
  // Its name in the history.
  std::string metric;
  std::string label;
};

struct Chart {
  std::string title;
  std::vector<Curve> curves;
  bool fractions = false;
  bool from_zero = true;
};

// A <figure> with the curves over the epochs; empty when the history has none of them.
std::string draw(const Chart& chart, const std::vector<Metrics>& history);

// NaN where there is none.
double figure_of(const Metrics& metrics, const std::string& name);

}  // namespace ferry::report
