// NVIDIA's libraries, opened at run time so that Ferry starts without them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <ferry/doctor/detail/fields.h>

namespace ferry::doctor {

// Opens and initialises libcuda.so.1, which a broken driver can make hang or crash. The answer
// has `open_error`, or else `library` (its path), `init` (cuInit's result; absent when the library
// has no such function), `cuda`, `cards`, and `card.N.name`, `.capability` and `.memory` (bytes).
Fields ask_cuda_driver();

// Names a card alike to CUDA and NVML, which count them differently. Empty when unknown.
std::string pci_address_of(int cuda_device);

// `cuda_runtime` and `cudnn` (versions) and `cudnn_library`, as far as this process has loaded
// them.
Fields ask_loaded_cuda_libraries();

// The file that holds this address.
std::string library_holding(const void* code);

// The management library. Under WSL any call may fail, so each answer is optional.
// It is never shut down, because each trial of a sweep would wait for that and for the next start.
class Nvml {
 public:
  struct Sample {
    std::optional<double> busy_fraction;
    std::optional<uint64_t> used_bytes;
    std::optional<uint64_t> total_bytes;
    std::optional<double> watts;
    std::optional<double> celsius;
  };

  struct Memory {
    uint64_t total, free, used;
  };

  // Watches the card at `pci_address`, or else the only one.
  explicit Nvml(const std::string& pci_address = {});

  // Under WSL, the Windows driver's. Empty when unknown.
  std::string driver_version() const;
  Sample sample() const;
  std::optional<Memory> memory() const;

 private:
  void* library_ = nullptr;
  void* card_ = nullptr;
};

}  // namespace ferry::doctor
