// The files that `torch.save` writes. Nothing in them is executed.
#pragma once

#include <string>
#include <string_view>

#include <ferry/formats/safetensors.h>

namespace ferry {

// By content: a zip archive, a pickle, or the tar archive of PyTorch's first releases.
bool looks_like_pth(std::string_view content);

// The weights in a state dict, a checkpoint or a model that was saved whole, made row-major.
// Where they were nested, the metadata's `entry` says under which keys. Throws an InputError that
// names `shown`.
TensorFile parse_pth(std::string content, const std::string& shown);

}  // namespace ferry
