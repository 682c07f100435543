// Checkpoints among several ranks. All hold the same state but for their random generators, and
// only rank 0 has the run folder.
#pragma once

#include <optional>

#include <ferry/dist/ranks.h>
#include <ferry/run/checkpoint.h>

namespace ferry {

// Rank 0's, on every rank.
std::optional<Checkpoint> send_checkpoint(Ranks& ranks, std::optional<Checkpoint> checkpoint);

// Rank 0's under their usual names, and the others' under `rank1/` and so on.
RawTensors gather_generators(Ranks& ranks, at::Device device);

// Takes this rank's from `saved`. A rank above 0 that finds none is given a seed of its own, or
// all would draw the same dropout masks.
void restore_own_generators(int rank, at::Device device, const RawTensors& saved, int64_t step);

}  // namespace ferry
