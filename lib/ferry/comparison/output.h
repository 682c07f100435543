#pragma once

#include <string>

#include <ferry/comparison/comparison.h>

namespace ferry {

// A row for each setting, and the verdict.
std::string as_text(const Comparison& comparison);

// A row for each run, with its setting's rank, mean and standard deviation.
std::string as_csv(const Comparison& comparison);

std::string as_page(const Comparison& comparison, const std::string& title);

}  // namespace ferry
