#include <algorithm>

#include <ferry/base/error.h>

#include "target.h"

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

// Feeds in the seeds, so that no corpus has to be kept.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned draw) {
  static const std::vector<std::string> seeds = ferry::fuzz::seeds();
  if (draw % 64 != 0) return LLVMFuzzerMutate(data, size, capacity);
  const std::string& seed = seeds[draw / 64 % seeds.size()];
  return std::copy_n(seed.begin(), std::min(seed.size(), capacity), data) - data;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    ferry::fuzz::check({reinterpret_cast<const char*>(data), size});
  } catch (const ferry::InputError& refusal) {
    ferry::fuzz::require(*refusal.what() != '\0', "a refusal says why");
  }
  return 0;
}
}
