// Tensors to and from the bytes that files hold.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include <ferry/formats/safetensors.h>
#include <ferry/tensor/model.h>

namespace ferry {

// A row-major copy on the host, which later changes to the tensors do not touch.
RawTensors snapshot(const NamedTensors& tensors, const std::string& prefix = "");

// On the CPU, with memory of its own.
at::Tensor tensor_of(const RawTensor& raw);

// Copies into each of `tensors` in place. One that is absent from `saved`, or has another shape
// there, is an InputError, and none is changed.
void restore(const NamedTensors& tensors, const RawTensors& saved, const std::string& prefix = "");

bool has_nan(const NamedTensors& tensors);

// Of libtorch's generators for the CPU and for `device`, which dropout draws from.
RawTensors snapshot_generators(at::Device device);
void restore_generators(at::Device device, const RawTensors& saved);

// Seeds those generators, and at its end puts them back as they were.
class SeededGenerators {
 public:
  SeededGenerators(at::Device device, uint64_t seed);
  ~SeededGenerators();
  SeededGenerators(const SeededGenerators&) = delete;
  SeededGenerators& operator=(const SeededGenerators&) = delete;

 private:
  at::Device device_;
  RawTensors before_;
};

}  // namespace ferry
