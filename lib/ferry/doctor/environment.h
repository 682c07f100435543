// A run's environment.json: what it ran on.
#pragma once

#include <optional>
#include <string>

namespace ferry::doctor {

// The file's content for this process. The versions of the CUDA runtime and cuDNN are those of
// the libraries that it has loaded. `cuda_device` is empty when training on the CPU.
std::string environment_json(const std::string& libtorch_version, std::optional<int> cuda_device);

}  // namespace ferry::doctor
