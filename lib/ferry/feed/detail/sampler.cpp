#include <ferry/feed/detail/sampler.h>

#include <map>
#include <numeric>
#include <utility>

namespace ferry::detail {
namespace {

// The classes take turns, and none repeats a sample before it has given all of its own.
void balance(const Dataset& dataset, KeyedRandom& random, std::vector<uint32_t>& order) {
  std::map<int64_t, std::vector<uint32_t>> by_label;
  for (const uint32_t index : order) by_label[dataset.label(index)].push_back(index);
  std::vector<std::vector<uint32_t>> classes;
  classes.reserve(by_label.size());
  for (auto& entry : by_label) classes.push_back(std::move(entry.second));
  random.shuffle(std::span(classes));
  for (size_t place = 0; place < order.size(); ++place) {
    const auto& members = classes[place % classes.size()];
    order[place] = members[place / classes.size() % members.size()];
  }
  random.shuffle(std::span(order));
}

}  // namespace

std::vector<uint32_t> epoch_order(const Dataset& dataset, const LoaderOptions& options, Split split,
                                  int64_t epoch) {
  std::vector<uint32_t> order(dataset.size());
  std::iota(order.begin(), order.end(), 0);
  if (split == Split::validation) return order;
  KeyedRandom random = random_for(options.seed, Purpose::order, epoch);
  random.shuffle(std::span(order));
  if (options.balance_classes) balance(dataset, random, order);
  return order;
}

int64_t Share::count_of(int64_t batches, Split split) const {
  return (split == Split::training ? batches : batches + processes - 1 - rank) / processes;
}

std::vector<uint32_t> Share::samples_of(std::vector<uint32_t> order, size_t batch_size) const {
  if (processes == 1) return order;
  size_t kept = 0;
  for (size_t place = 0; place < order.size(); ++place) {
    if (std::cmp_equal(place / batch_size % processes, rank)) order[kept++] = order[place];
  }
  order.resize(kept);
  return order;
}

}  // namespace ferry::detail
