#pragma once

#include "image/jpeg_files.h"
#include "loader/host/datasets.h"

namespace ferry::test {

// Of every ordinary kind, and each side is from `smallest` to `largest`.
inline std::shared_ptr<Samples> jpegs(size_t count, int smallest = 70, int largest = 120) {
  auto samples = std::make_shared<Samples>();
  for (size_t index = 0; index < count; ++index) {
    samples->add_file(make_jpeg(ordinary_kind(index, smallest, largest), index));
  }
  return samples;
}

}  // namespace ferry::test
