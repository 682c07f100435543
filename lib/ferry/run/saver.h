#pragma once

#include <future>
#include <optional>

#include <ferry/run/folder.h>

namespace ferry {

// Writes checkpoints and weights into a run folder while training goes on.
class Saver {
 public:
  struct Job {
    // Without it no checkpoint is written.
    std::optional<Progress> progress;
    std::shared_future<RawTensors> state;
    RawTensors generators;
    // If it is not valid, the weights are those in `state`.
    std::shared_future<RawTensors> weights;
    // It is not valid without validation; the last weights then stand in.
    std::shared_future<RawTensors> best_weights;
    // What validation chose for each of the two.
    Metrics fitted;
    Metrics best_fitted;
  };

  explicit Saver(const RunFolder& folder) : folder_(folder) {}

  // Each of these throws what an earlier job did.
  void start(Job job);
  void wait();
  void throw_if_failed();

 private:
  void write(const Job& job);

  const RunFolder& folder_;
  // Identifies the best weights on disk, which need not be written again.
  std::weak_ptr<const void> written_best_;
  std::future<void> pending_;
};

}  // namespace ferry
