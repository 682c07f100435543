// The facts of environment.json, by the names that the file gives them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <ferry/doctor/detail/fields.h>
#include <ferry/platform/machine.h>

namespace ferry::doctor {

// `driver` is as ask_cuda_driver() answers, with the driver's `version`; `libraries` has
// `libtorch` and what ask_loaded_cuda_libraries() answers. What is unknown is left out.
Fields take_snapshot(const Machine& machine, const Fields& driver, const Fields& libraries,
                     std::optional<int> cuda_device);

// From a run's folder, or its environment.json itself. Throws InputError.
Fields read_snapshot(const std::filesystem::path& run);

// "Ubuntu 24.04.1 LTS", or empty.
std::string distribution_name(const Machine& machine);

// Of the kernel module; empty under WSL, which has none.
std::string kernel_driver_version(const Machine& machine);

}  // namespace ferry::doctor
