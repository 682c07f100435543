#include <ferry/train/rank_state.h>

#include <ATen/Context.h>

#include <ferry/base/random.h>
#include <ferry/run/records.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {

std::string prefix_of(int rank) { return rank == 0 ? "" : c10::str("rank", rank, "/"); }

void reseed(at::Device device, int rank, int64_t step) {
  const uint64_t shared = at::globalContext().defaultGenerator(at::kCPU).current_seed();
  const uint64_t seed =
      KeyedRandom{shared, static_cast<uint64_t>(rank), static_cast<uint64_t>(step)}.next();
  for (const at::Device place : {at::Device(at::kCPU), device}) {
    at::Generator generator = at::globalContext().defaultGenerator(place);
    generator.set_current_seed(seed);
  }
}

}  // namespace

std::optional<Checkpoint> send_checkpoint(Ranks& ranks, std::optional<Checkpoint> checkpoint) {
  if (ranks.size() == 1) return checkpoint;
  const std::string progress =
      ranks.broadcast(checkpoint ? progress_json(checkpoint->progress) : "");
  if (progress.empty()) return std::nullopt;
  RawTensors needed = checkpoint ? checkpoint->tensors : RawTensors();
  std::erase_if(needed, [](const auto& entry) { return entry.first.starts_with("best/"); });
  needed = ranks.broadcast(needed);
  if (checkpoint) return checkpoint;
  return Checkpoint{.progress = parse_progress(progress), .tensors = std::move(needed)};
}

RawTensors gather_generators(Ranks& ranks, at::Device device) {
  RawTensors all;
  int rank = 0;
  for (const RawTensors& generators : ranks.gather(snapshot_generators(device))) {
    for (const auto& [name, state] : generators) all[prefix_of(rank) + name] = state;
    ++rank;
  }
  return all;
}

void restore_own_generators(int rank, at::Device device, const RawTensors& saved, int64_t step) {
  if (rank == 0) return restore_generators(device, saved);
  // Also for a GPU's generator, where the run has moved from the CPU.
  reseed(device, rank, step);
  restore_generators(device, under_prefix(saved, prefix_of(rank)));
}

}  // namespace ferry
