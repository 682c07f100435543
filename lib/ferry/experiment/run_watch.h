#pragma once

#include <ferry/base/stopwatch.h>
#include <ferry/doctor/bottleneck.h>
#include <ferry/doctor/monitor.h>
#include <ferry/experiment/hardware.h>
#include <ferry/loader/loader.h>
#include <ferry/train/trainer.h>

namespace ferry {

// Watches the machine during a run: records its use, gives way when memory runs short, and at
// the end says what limited the speed.
class RunWatch {
 public:
  RunWatch(Trainer& trainer, Loader& train, Loader* val, const Hardware& hardware);

  // Nothing if no epoch ended while this watched. `requested` is `settings` before any fitting.
  std::optional<doctor::Bottleneck> bottleneck(const Settings& requested, const Settings& settings,
                                               const std::string& stage) const;

 private:
  void record_epoch(Metrics& metrics);
  void relieve_memory();

  Trainer& trainer_;
  Loader& train_;
  Loader* val_;
  c10::Device device_;
  doctor::Monitor monitor_;
  std::optional<Stopwatch> since_relief_;

  // The first epoch fills the caches, so it counts only while it is the only one.
  int epochs_ = 0;
  LoaderTimes after_first_;
  double seconds_ = 0;
  double wait_seconds_ = 0;
};

}  // namespace ferry
