// Fits a pretrained model's first and last layers, and its position embeddings, to new data.
#pragma once

#include <optional>

#include <ferry/image/image.h>
#include <ferry/tensor/model.h>
#include <ferry/weights/detail/weight_match.h>

namespace ferry::detail {

// Resamples a ViT's saved position embeddings from inputs of one size to those of another. A size
// that is not given is taken to be square. Embeddings that fit no grid are left as they are.
void adapt_positions(RawTensors& saved, const std::vector<WantedTensor>& wanted,
                     std::optional<Size> from, std::optional<Size> to);

// Gives each matched tensor the shape of its target.
void adapt_shapes(WeightMatch& match, const NamedTensors& targets);

// Leaves the head, whose weight is named `head`, only the saved rows of the classes that both lists
// have. Its other rows stay as they are in `targets`.
void adapt_head(WeightMatch& match, const NamedTensors& targets, const std::string& head,
                const std::vector<std::string>& saved_classes,
                const std::vector<std::string>& classes);

}  // namespace ferry::detail
