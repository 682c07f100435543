#include <ferry/loader/host/feed.h>

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include <ferry/base/error.h>
#include <ferry/data/record_pixels.h>
#include <ferry/loader/host/detail/schedule.h>
#include <ferry/loader/host/detail/survey.h>
#include <ferry/platform/resources.h>

namespace ferry {
namespace {

constexpr int kMaxWorkers = 32;
// So that the others have work while one worker is held up by a huge file.
constexpr int kSamplesAheadPerWorker = 64;
constexpr size_t kMaxBytesOfHeads = 192 << 20;
constexpr size_t kSizesToCompare = 32;

void check(const LoaderOptions& options) {
  if (options.batch_size < 1 || *options.image_size < 1 || output_size(options).width < 1) {
    throw InputError("the batch size and the image size must be at least 1");
  }
  if (options.channels < 1 || options.channels > kMaxChannels) {
    throw InputError(fmt::format("images cannot have {} channels", *options.channels),
                     fmt::format("1 is grey, 3 is colour, and the most is {}", kMaxChannels));
  }
  for (const auto& values : {*options.mean, *options.std}) {
    if (values.size() == 1 || values.size() == static_cast<size_t>(*options.channels)) continue;
    throw InputError(fmt::format("the mean or deviation has {} values, for {} channels",
                                 values.size(), *options.channels),
                     "give data.mean and data.std one value, or one for each channel");
  }
}

// Headers alone are read, since a survey of sizes would decode several such images at once.
bool has_large_images(const Dataset& dataset) {
  std::atomic<bool> found = false;
  detail::visit_samples(dataset, kSizesToCompare, [&](size_t index) {
    if (found) return;
    Record record;
    dataset.read(index, record);
    if (detail::header_of(record).size.area() > kLargeImagePixels) found = true;
  });
  return found;
}

// Images of several sizes go alone, so that none is padded; otherwise a batch of whole images has
// at most twice the pixels of a training batch, for which the model is known to have room.
int whole_images_per_batch(const Dataset& dataset, const LoaderOptions& options) {
  if (options.batch_size == 1 || has_large_images(dataset)) return 1;
  const std::vector<Size> sizes = detail::Survey(dataset, kSizesToCompare).sizes;
  if (sizes.front() != sizes.back()) return 1;
  return static_cast<int>(
      std::clamp<int64_t>(2 * output_size(options).area() * options.batch_size / sizes[0].area(), 1,
                          options.batch_size));
}

// Without a GPU, the cores are needed for the model. Some workers are always waiting for reads.
int usual_workers(int processes, bool has_gpu) {
  return std::clamp(usable_cores() / processes / (has_gpu ? 1 : 2), 2, kMaxWorkers);
}

LoaderOptions with_resources(LoaderOptions options, const Dataset& dataset, Split split,
                             Delivery delivery, bool has_gpu) {
  const detail::Contents contents(dataset, options, split, delivery);
  if (contents.whole_images) options.batch_size = whole_images_per_batch(dataset, options);

  // PyTorch's users write 0 for "no parallelism".
  options.workers = std::max(1, options.workers.value_or(usual_workers(1, has_gpu)));
  if (!options.prefetch) {
    const int64_t wanted =
        std::clamp(kSamplesAheadPerWorker * *options.workers / options.batch_size, 4, 32);
    const auto affordable =
        static_cast<int64_t>(kMaxBytesOfHeads / detail::Ring::head_bytes(options, contents));
    const int64_t epoch = detail::Share().count_batches(dataset.size(), options.batch_size, split);
    options.prefetch = std::max<int64_t>(2, std::min({wanted, affordable - 2, epoch}));
  }
  return options;
}

}  // namespace

LoaderOptions share_of_host(LoaderOptions options, int processes, bool has_gpu) {
  if (processes == 1) return options;
  if (!options.workers) options.workers = usual_workers(processes, has_gpu);
  const double half_of_ram = static_cast<double>(read_memory().available) / 2 / 0x1p30;
  if (!options.cache_ram_gib) options.cache_ram_gib = half_of_ram / processes;
  return options;
}

Feed::Feed(std::shared_ptr<const Dataset> dataset, LoaderOptions options, Split split,
           Delivery delivery)
    : options_(std::move(options)) {
  if (dataset->size() >= detail::kNoSample) throw InputError("the dataset has too many samples");
  fit_to_data(options_, *dataset);
  check(options_);
  const bool has_gpu = delivery == Delivery::planned;
  // The kernels take grey and colour images. The workers augment any others.
  if (options_.channels != 1 && options_.channels != 3) delivery = Delivery::rendered;
  options_ = with_resources(options_, *dataset, split, delivery, has_gpu);
  schedule_ = std::make_shared<detail::Schedule>(std::move(dataset), options_, split, delivery);
  const auto start = [this](int worker) {
    workers_.emplace_back([schedule = schedule_, worker] {
      pthread_setname_np(pthread_self(), "ferry-loader");
      schedule->work(worker);
    });
  };
  start(0);
  // Starting them all takes milliseconds. One is enough to go on, also if no more can be started.
  starting_ = std::async(std::launch::async | std::launch::deferred, [this, start] {
    for (int worker = 1; worker < *options_.workers; ++worker) start(worker);
  });
}

Feed::~Feed() {
  starting_.wait();
  const bool all_idle = schedule_->quit();
  for (std::thread& worker : workers_) all_idle ? worker.join() : worker.detach();
}

int64_t Feed::batches_per_epoch() const { return schedule_->batches_per_epoch(); }

void Feed::share(int rank, int processes) { schedule_->share({rank, processes}); }

detail::PinnableMemory& Feed::memory() const { return schedule_->context.ring.memory(); }

Position Feed::position() const { return schedule_->position(); }

void Feed::seek(Position position) { schedule_->seek(position); }

void Feed::replan() { schedule_->replan(); }

bool Feed::ready() const { return schedule_->ready(); }

HostBatch& Feed::take(const std::function<void()>& poll) { return schedule_->take(poll); }

void Feed::release(HostBatch& batch) { schedule_->release(batch); }

Transfer Feed::plan_transfer(HostBatch& batch, DeviceMemory& memory) {
  return detail::plan_transfer(batch, schedule_->context.ring, memory);
}

void Feed::commit(HostBatch& batch, Transfer transfer) {
  for (auto& [sample, entry] : transfer.kept) store().promote(sample, std::move(entry));
  for (const Transfer::Round& round : transfer.rounds) decoded_on_gpu_ += round.jobs.count;
  batch.returned = std::move(transfer.returned);
  store().promise_gpu_room(-batch.promised_bytes.exchange(0));
}

void Feed::settle() {
  schedule_->stop_warming();
  store().settle();
}

PixelStore& Feed::store() const { return schedule_->context.store; }

std::vector<SkippedFile> Feed::skipped_files() const {
  return schedule_->context.unreadable.files();
}

LoaderTimes Feed::times() const {
  LoaderTimes times = schedule_->times();
  times.decoded_on_gpu = decoded_on_gpu_;
  times.reads = schedule_->context.reads;
  return times;
}

}  // namespace ferry
