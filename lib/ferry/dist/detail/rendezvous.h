// How the ranks find one another. Rank 0 opens a port and names it in the store, and the others
// connect to that. So keys that an earlier attempt left in torchrun's store mislead nobody.
#pragma once

#include <string>
#include <vector>

#include <ferry/dist/detail/backend.h>
#include <ferry/dist/detail/local_ranks.h>
#include <ferry/dist/detail/placement.h>

namespace ferry::detail {

struct Meeting {
  Membership member;
  // Under which the other ranks can reach this one.
  std::string address;
  // By rank. Rank 0 has one to each of the others, and those have only the one to rank 0.
  std::vector<Socket> lines;
};

// Returns once all have come. Where `placement` says so, it first starts them as `children`.
Meeting meet(const Placement& placement, LocalRanks& children);

}  // namespace ferry::detail
