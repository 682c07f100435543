#pragma once

#include <string>

#include <ferry/base/random.h>

namespace ferry::test {

// `bytes` with a few changed, dropped or doubled, or cut short: the same for the same seed.
inline std::string mutated(std::string bytes, uint64_t seed) {
  KeyedRandom random{seed};
  for (uint64_t edits = 1 + random.below(3); edits > 0 && !bytes.empty(); --edits) {
    const size_t at = random.below(bytes.size());
    switch (random.below(8)) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes.erase(at, 1 + random.below(4));
        break;
      case 2:
        bytes.insert(at, bytes.substr(at, 1 + random.below(16)));
        break;
      case 3:
        bytes[at] = static_cast<char>(random.next());
        break;
      default:
        bytes[at] = bytes[random.below(bytes.size())];
    }
  }
  return bytes;
}

}  // namespace ferry::test
