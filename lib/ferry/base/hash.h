#pragma once

#include <cstdint>
#include <string_view>

namespace ferry {

// XXH3, 64 bits. Stored in checkpoints and caches, so it must never change. To hash several
// pieces, pass each result as the next one's seed.
uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);

}  // namespace ferry
