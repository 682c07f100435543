#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

namespace ferry {

class Ranks;

/// The processes that train one model together, each known by its rank.
///
///   const Group group = Group::launch(4);  // or Group::join() under torchrun
///   Loader batches(source.train, {.batch_size = 64}, Split::training, group.device());
///   trainer.set_group(group);
///
/// Every rank makes the same calls in the same order, from one thread. Once a rank has died or
/// failed, those of the others throw an Error that names it. Copies are handles to one group, and
/// the last to go waits for the other ranks.
class Group {
 public:
  /// This process alone.
  Group();

  /// The group that RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT describe, as torchrun sets them.
  /// Without them, this process alone.
  static Group join();

  /// Becomes rank 0, and starts this program again with the same arguments for each further rank.
  /// In those copies the same call joins. Call it once, early in `main`.
  static Group launch(int processes);

  int rank() const;
  int size() const;
  /// Among the ranks of this host.
  int local_rank() const;
  /// The host's GPUs in turn, by local rank; the CPU where there is none.
  at::Device device() const;

  /// These work in place, on any device, and wait for it. `broadcast` gives rank 0's values.
  void sum(const at::Tensor& tensor) const;
  void broadcast(const at::Tensor& tensor) const;
  void barrier() const;

 private:
  friend Ranks& ranks_of(const Group& group);
  explicit Group(std::shared_ptr<Ranks> ranks);

  std::shared_ptr<Ranks> ranks_;
};

}  // namespace ferry
