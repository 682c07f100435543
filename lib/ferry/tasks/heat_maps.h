// Class activation maps: which parts of an image speak for the model's highest score.
#pragma once

#include <string>
#include <vector>

#include <ferry/loader/host/options.h>
#include <ferry/tensor/model.h>

namespace ferry {

constexpr const char* kHeatMapFolder = "heat_maps";

// Returns a PNG file for each image, with the mean of the models' maps drawn over it. It is reduced
// if a side is above `largest_side`. Returns none if the models have no feature map to show.
std::vector<std::string> draw_heat_maps(const std::vector<Model>& models, const Batch& batch,
                                        const LoaderOptions& options, int64_t largest_side);

}  // namespace ferry
