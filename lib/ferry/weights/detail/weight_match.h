// Decides which saved tensor goes where in a model.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ferry/formats/safetensors.h>

namespace ferry::detail {

struct WantedTensor {
  std::string name;
  std::vector<int64_t> shape;
};

struct WeightMatch {
  // Under the model's names.
  RawTensors tensors;
  // The saved head, where it has another number of classes.
  RawTensors other_head;
  // Parts of the model that keep their initial weights, and parts of the file with no use.
  std::vector<std::string> new_parts;
  std::vector<std::string> unused_parts;
};

// `head` names the weight of the layer that gives the scores. That layer may differ in its number
// of classes, and the first convolution in its number of channels. A segmenter may also have whole
// parts that a classifier lacks. Anything else is an InputError that names `shown`, and the model
// that the tensors were `saved_from`, if that is known.
WeightMatch match_weights(const std::vector<WantedTensor>& wanted, const std::string& head,
                          const RawTensors& saved, const std::string& shown,
                          const std::string& saved_from = "");

}  // namespace ferry::detail
