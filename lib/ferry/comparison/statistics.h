#pragma once

#include <vector>

namespace ferry {

double mean_of(const std::vector<double>& values);

// It divides by one less than their number, and is NaN for fewer than two.
double variance_of(const std::vector<double>& values);

// Returns how many standard errors a 95% confidence interval reaches to each side, by Student's t.
double standard_errors_for_95(double degrees_of_freedom);

}  // namespace ferry
