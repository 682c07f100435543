#include <ferry/run/saver.h>

#include <ferry/formats/checksum.h>
#include <ferry/run/records.h>

namespace ferry {

void Saver::start(Job job) {
  folder_.wait_until_begun();
  wait();
  pending_ = std::async(std::launch::async, [this, job = std::move(job)]() mutable {
    // Moved out, so that the copies are freed once written.
    const Job own = std::move(job);
    write(own);
  });
}

void Saver::wait() {
  if (pending_.valid()) pending_.get();
}

void Saver::throw_if_failed() {
  if (pending_.valid() && pending_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    pending_.get();
  }
}

void Saver::write(const Job& job) {
  const bool has_best = job.best_weights.valid();
  const RawTensors last =
      job.weights.valid() ? job.weights.get() : under_prefix(job.state.get(), "model/");
  const RawTensors& best = has_best ? job.best_weights.get() : last;
  if (job.progress) {
    RawTensors state = job.state.get();
    state.insert(job.generators.begin(), job.generators.end());
    if (has_best) {
      for (const auto& [name, tensor] : best) state["best/" + name] = tensor;
    }
    folder_.save_checkpoint(*job.progress, std::move(state));
  }
  const auto write_weights = [&](const char* name, const RawTensors& weights,
                                 const Metrics& fitted) {
    write_safetensors(folder_.directory(), name,
                      with_checksum(weights, fitted.empty() ? "" : metrics_json(fitted)));
  };
  write_weights(kLastWeightsFile, last, job.fitted);

  const std::shared_ptr<const void>& identity = best.begin()->second.owner;
  if (written_best_.lock() == identity) return;
  write_weights(kBestWeightsFile, best, has_best ? job.best_fitted : job.fitted);
  written_best_ = identity;
}

}  // namespace ferry
