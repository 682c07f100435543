// Fits a pretrained model's first and last layers to new data.
#pragma once

#include <ferry/tensor/model.h>
#include <ferry/weights/detail/weight_match.h>

namespace ferry::detail {

// Gives each matched tensor the shape of its target.
void adapt_shapes(WeightMatch& match, const NamedTensors& targets);

// Leaves the head, whose weight is named `head`, only the saved rows of the classes that both lists
// have. Its other rows stay as they are in `targets`.
void adapt_head(WeightMatch& match, const NamedTensors& targets, const std::string& head,
                const std::vector<std::string>& saved_classes,
                const std::vector<std::string>& classes);

}  // namespace ferry::detail
