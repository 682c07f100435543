#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <ferry/tensor/model.h>

namespace ferry {
namespace onnx {
struct Graph;
}

/// Writes a model as ONNX, by recording the ATen operators of its forward pass. That leaves it on
/// the CPU in evaluation mode. The file takes `images`, a batch of any size of `sample_shape`, and
/// gives `logits`. An operator that cannot be exported is an Error that names it.
void export_onnx(const Model& model, const std::vector<int64_t>& sample_shape,
                 const std::filesystem::path& file,
                 const std::map<std::string, std::string>& metadata = {});

namespace detail {

// What an exported graph ends with, after the model.
struct GraphOutput {
  std::string name = "logits";
  std::function<at::Tensor(const at::Tensor&)> finish;
};

void export_graph(const Model& model, const std::vector<int64_t>& sample_shape,
                  const std::filesystem::path& file,
                  const std::map<std::string, std::string>& metadata, const GraphOutput& output);

// The same for a model whose own graph is there already.
void export_graph(onnx::Graph model, const std::filesystem::path& file,
                  const std::map<std::string, std::string>& metadata, const GraphOutput& output);

}  // namespace detail
}  // namespace ferry
