#include <ferry/base/files.h>
#include <ferry/formats/pth.h>

#include "target.h"

namespace ferry::fuzz {

std::vector<std::string> seeds() {
  std::vector<std::string> files;
  // Checksums would stop most mutations of the other zip files early.
  for (const char* name :
       {"no-checksums", "deflated", "legacy-views", "legacy-checkpoint", "whole-model"}) {
    files.push_back(read_file(std::string("tests/formats/pth/good/") + name + ".pth"));
  }
  return files;
}

void check(std::string_view input) {
  for (const auto& [name, tensor] : parse_pth(std::string(input), "input").tensors) {
    uint64_t bytes = 1;
    for (const int bits : {16, 32, 64}) {
      if (tensor.dtype.ends_with(std::to_string(bits))) bytes = bits / 8;
    }
    for (const int64_t size : tensor.shape) bytes *= size;
    require(std::string(tensor.bytes).size() == bytes, "the bytes can be read, and fill the shape");
  }
}

}  // namespace ferry::fuzz
