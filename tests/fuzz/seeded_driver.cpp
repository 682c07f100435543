// The same few thousand mutations of a target's seeds on every run.
#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/program.h>
#include <ferry/base/random.h>

#include "../support/mutate.h"
#include "target.h"

namespace {

constexpr uint64_t kRounds = 3000;

// Beside what test::mutated does: extreme sizes in headers, and stray separators.
void mutate(std::string& input, ferry::KeyedRandom& random) {
  // Headers matter most.
  const size_t at =
      random.below(std::min<size_t>(input.size(), random.chance(0.3) ? 32 : SIZE_MAX) + 1);
  const size_t length = 1 + random.below(8);
  if (random.chance(0.6)) {
    input = ferry::test::mutated(input, random.next());
  } else if (random.chance(0.5)) {
    input.replace(at, length, length, random.chance(0.5) ? '\xFF' : '\0');
  } else {
    input.insert(at, 1, "\",;\t\n /\\.:"[random.below(10)]);
  }
}

int run() {
  const std::vector<std::string> seeds = ferry::fuzz::seeds();
  for (const std::string& seed : seeds) ferry::fuzz::check(seed);
  int refused = 0;
  for (uint64_t round = 0; round < kRounds; ++round) {
    ferry::KeyedRandom random{round};
    std::string input = seeds[round % seeds.size()];
    for (uint64_t count = 1 + random.below(2); count > 0; --count) mutate(input, random);
    try {
      ferry::fuzz::check(input);
    } catch (const ferry::InputError&) {
      ++refused;
    }
  }
  std::printf("%d of %d mutations refused, and no promise broken\n", refused, int{kRounds});
  return 0;
}

}  // namespace

int main() { return ferry::run_program(run); }
