// TensorBoard's event files, for scalars.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace ferry {

// What a file starts with. Times are seconds since 1970.
std::string tensorboard_header(double time);

// To be appended to a file.
std::string tensorboard_scalars(double time, int64_t step,
                                const std::map<std::string, double>& scalars);

}  // namespace ferry
