#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <ferry/tensor/model.h>

namespace ferry {

/// Writes a model as ONNX, by recording the ATen operators of its forward pass. That leaves it on
/// the CPU in evaluation mode. The file takes `images`, a batch of any size of `sample_shape`, and
/// gives `logits`. An operator that cannot be exported is an Error that names it.
void export_onnx(const Model& model, const std::vector<int64_t>& sample_shape,
                 const std::filesystem::path& file,
                 const std::map<std::string, std::string>& metadata = {});

}  // namespace ferry
