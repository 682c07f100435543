// What must hold for any bytes at all. The fuzzer checks the same.
#pragma once

#include <cstdint>
#include <string>

#include <ferry/base/error.h>
#include <ferry/formats/pth.h>

namespace ferry::test {

// Either an InputError, or tensors whose bytes can be read and are as many as their shapes say.
inline bool pth_is_read_or_refused(const std::string& content) {
  try {
    for (const auto& [name, tensor] : parse_pth(content, "file").tensors) {
      uint64_t bytes = tensor.dtype.ends_with("64")   ? 8
                       : tensor.dtype.ends_with("32") ? 4
                       : tensor.dtype.ends_with("16") ? 2
                                                      : 1;
      for (const int64_t size : tensor.shape) bytes *= size;
      if (std::string(tensor.bytes).size() != bytes) return false;
    }
  } catch (const InputError& refusal) {
    return !refusal.hint().empty();
  }
  return true;
}

}  // namespace ferry::test
