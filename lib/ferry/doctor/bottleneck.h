#pragma once

#include <cstdint>
#include <string>

#include <ferry/doctor/monitor.h>

namespace ferry::doctor {

// Times are best taken without the first epoch when there are more, since it fills the caches.
struct RunFigures {
  double data_wait_fraction = 0;
  // Summed over the workers.
  double read_seconds = 0;
  double decode_seconds = 0;
  // Taken by the copies to the device.
  double upload_seconds = 0;

  int workers = 1;
  // Threads that the process may run at once.
  int cpu_threads = 1;
  // In use, so never `auto`: `ext4`, `tmpfs` or `off`; `gpu`, `ram`, `disk` or `off`.
  std::string stage = "off";
  std::string cache = "off";
  // Whether the config says `data.cache: off`, as opposed to no cache having fitted.
  bool cache_turned_off = false;
  // Whether the times include the epoch that copied the data and filled the cache.
  bool includes_first_epoch = false;
  bool pinned = true;

  bool on_gpu = false;
  bool cuda_graph = false;
  // Whether a CUDA graph was ruled out by `train.cuda_graph: false`.
  bool cuda_graph_turned_off = false;
  // Whether the run was in fp32 on a card with tensor cores.
  bool half_precision_unused = false;
  int64_t batch_size = 0;

  // Monitor::totals().
  Usage usage;
};

struct Bottleneck {
  // `reading`, `decoding`, `upload`, `gpu`, `cpu` (the model, where there is no GPU) or `swap`.
  std::string name;
  // What was seen.
  std::string evidence;
  // The one override to try, such as `data.stage=ext4`; empty when no setting would help.
  std::string setting;
  // What to do, as a clause that names `setting`.
  std::string advice;
};

Bottleneck find_bottleneck(const RunFigures& run);

// One line for the log.
std::string describe(const Bottleneck& bottleneck);

}  // namespace ferry::doctor
