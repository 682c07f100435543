// What gloo.cpp and nccl.cpp share. It is slow to compile, so no other file includes it.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <ferry/dist/detail/backend.h>

namespace ferry::detail {

// A dead rank is noticed by the lifeline. One that lives may be unpacking data for hours.
constexpr std::chrono::hours kCollectiveTimeout{24};

struct Store::Handle {
  c10::intrusive_ptr<c10d::Store> store;
};

inline c10::intrusive_ptr<c10d::Store> keys_of(const Membership& member, const std::string& name) {
  return c10::make_intrusive<c10d::PrefixStore>("ferry/" + member.token + "/" + name,
                                                member.store.handle().store);
}

inline c10::intrusive_ptr<c10d::Work> start_on(c10d::Backend& backend, Collective what,
                                               const at::Tensor& tensor) {
  std::vector<at::Tensor> tensors{tensor};
  if (what == Collective::broadcast) return backend.broadcast(tensors, c10d::BroadcastOptions());
  c10d::AllreduceOptions options;
  if (what == Collective::mean) options.reduceOp = c10d::ReduceOp::AVG;
  if (what == Collective::max) options.reduceOp = c10d::ReduceOp::MAX;
  return backend.allreduce(tensors, options);
}

}  // namespace ferry::detail
