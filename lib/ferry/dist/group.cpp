#include <ferry/dist/group.h>

#include <ferry/base/error.h>
#include <ferry/dist/detail/placement.h>
#include <ferry/dist/ranks.h>
#include <ferry/tensor/gpu.h>

namespace ferry {

Group::Group() : Group(std::make_shared<Ranks>()) {}

Group::Group(std::shared_ptr<Ranks> ranks) : ranks_(std::move(ranks)) {}

Group Group::join() {
  const std::optional<detail::Placement> placement = detail::read_placement();
  return placement ? Group(std::make_shared<Ranks>(*placement)) : Group();
}

Group Group::launch(int processes) {
  if (processes < 1 || processes > detail::kMostLocalRanks) {
    throw InputError(c10::str("cannot start ", processes, " processes"),
                     c10::str("give a number from 1 to ", detail::kMostLocalRanks));
  }
  const std::optional<detail::Placement> placement = detail::read_placement();
  if (placement && placement->size == processes) return Group(std::make_shared<Ranks>(*placement));
  if (placement && placement->size > 1) {
    throw InputError(c10::str("cannot start ", processes, " processes: WORLD_SIZE says that this ",
                              "is one of ", placement->size, " already"),
                     "leave out --nproc under torchrun, or unset WORLD_SIZE");
  }
  return Group(std::make_shared<Ranks>(detail::Placement{.size = processes, .launches = true}));
}

int Group::rank() const { return ranks_->rank(); }

int Group::size() const { return ranks_->size(); }

int Group::local_rank() const { return ranks_->local_rank(); }

at::Device Group::device() const {
  const int cards = gpu_count();
  if (cards == 0) return at::kCPU;
  return {at::kCUDA, static_cast<at::DeviceIndex>(local_rank() % cards)};
}

void Group::sum(const at::Tensor& tensor) const { ranks_->sum(tensor); }

void Group::broadcast(const at::Tensor& tensor) const { ranks_->broadcast(tensor); }

void Group::barrier() const {
  ranks_->together([] {});
}

Ranks& ranks_of(const Group& group) { return *group.ranks_; }

}  // namespace ferry
