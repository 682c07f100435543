#include <ferry/experiment/run_watch.h>

#include <fmt/core.h>

#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/platform/resources.h>

namespace ferry {
namespace {

constexpr double kSecondsBetweenReliefs = 1;

// The tier that holds most samples.
std::string main_tier(const CacheUse& use) {
  const int64_t gpu = use.gpu + use.gpu_files;
  const int64_t ram = use.ram + use.ram_files;
  if (gpu + ram + use.disk == 0) return "off";
  if (gpu >= ram && gpu >= use.disk) return "gpu";
  return ram >= use.disk ? "ram" : "disk";
}

std::string describe_use(const Loader& loader) {
  const CacheUse use = loader.cache_use();
  return fmt::format(
      "of {} images: pixels of {} on the GPU, {} in RAM and {} on disk; files of {} on the GPU and "
      "{} in RAM; {} reads, and {} decodings by the GPU so far",
      use.total, use.gpu, use.ram, use.disk, use.gpu_files, use.ram_files, loader.times().reads,
      loader.times().decoded_on_gpu);
}

}  // namespace

RunWatch::RunWatch(Trainer& trainer, Loader& train, Loader* val, const Hardware& hardware)
    : trainer_(trainer),
      train_(train),
      val_(val),
      device_(hardware.device()),
      monitor_({.cuda_device = hardware.cuda_index()}) {
  trainer.on_epoch_end([this](Metrics& metrics) { record_epoch(metrics); });
  trainer.on_progress([this] { relieve_memory(); });
}

void RunWatch::record_epoch(Metrics& metrics) {
  metrics.merge(monitor_.take_averages());
  if (++epochs_ == 1) {
    after_first_ = train_.times();
    log::debug("pixels     " + train_.describe_cache());
  }
  log::debug("cache      " + describe_use(train_));
  if (val_ != nullptr) log::debug("val cache  " + describe_use(*val_));
  if (epochs_ == 2) seconds_ = wait_seconds_ = 0;
  seconds_ += metrics.at("seconds");
  wait_seconds_ += metrics.at("seconds") * metrics.at("data_wait_fraction");
}

void RunWatch::relieve_memory() {
  if (!monitor_.memory_nearly_exhausted()) return since_relief_.reset();
  if (since_relief_ && since_relief_->seconds() < kSecondsBetweenReliefs) return;
  const uint64_t freed = train_.release_memory() + (val_ != nullptr ? val_->release_memory() : 0);
  if (!since_relief_) {
    log::warn("memory is nearly exhausted: dropped " + human_bytes(freed) +
              " of cached pixels, and saving a checkpoint");
    trainer_.request_checkpoint();
  }
  since_relief_.emplace();
}

std::optional<doctor::Bottleneck> RunWatch::bottleneck(const Settings& requested,
                                                       const Settings& settings,
                                                       const std::string& stage) const {
  if (epochs_ == 0) return std::nullopt;
  const LoaderTimes now = train_.times();
  const LoaderTimes before = epochs_ > 1 ? after_first_ : LoaderTimes{};
  const Precision precision = settings.train.precision;
  return doctor::find_bottleneck(
      {.data_wait_fraction = wait_seconds_ / seconds_,
       .read_seconds = now.reading - before.reading,
       .decode_seconds = now.decoding - before.decoding,
       .upload_seconds = now.uploading - before.uploading,
       .workers = now.workers,
       .cpu_threads = usable_cores(),
       .stage = stage,
       .cache = main_tier(train_.cache_use()),
       .cache_turned_off = requested.loader.cache == PixelCache::off,
       .includes_first_epoch = epochs_ == 1,
       .pinned = train_.pinned(),
       .on_gpu = device_.is_cuda(),
       .cuda_graph = settings.train.cuda_graph == true,
       .cuda_graph_turned_off = requested.train.cuda_graph == false,
       .half_precision_unused = device_.is_cuda() && gpu_info(device_).has_tensor_cores() &&
                                precision != Precision::fp16 && precision != Precision::bf16,
       .batch_size = settings.loader.batch_size,
       .usage = monitor_.totals()});
}

}  // namespace ferry
