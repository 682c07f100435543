#pragma once

#include <ferry/formats/onnx.h>
#include <ferry/tensor/model.h>
#include <ferry/text/text_model.h>

namespace ferry {

// Returns a graph with transformers' inputs, for any number of texts and tokens. The model's own
// forward pass packs its tokens, which a recording could not follow.
onnx::Graph graph_of_bert(const BertConfig& config, const NamedTensors& weights);

}  // namespace ferry
