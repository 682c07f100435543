#pragma once

#include <ferry/formats/safetensors.h>
#include <ferry/tensor/model.h>

namespace ferry::detail {

// Takes the tensors of a BERT that was saved bare, or for any task, and returns those that the
// classifier `model` needs. A pooler that they lack keeps the model's own new weights.
RawTensors for_text_classifier(const RawTensors& saved, const NamedTensors& model);

}  // namespace ferry::detail
