#include <ferry/doctor/bottleneck.h>

#include <fmt/core.h>

#include <algorithm>

namespace ferry::doctor {
namespace {

// Below this, even an instant loader would hardly shorten the run.
constexpr double kStarvedFraction = 0.1;
// A thousand pages a second; a few are read back on any machine that has swap.
constexpr double kThrashingMibPerSecond = 4;
constexpr double kBusyGpu = 0.7;

std::optional<double> figure(const RunFigures& run, const std::string& name) {
  const auto found = run.usage.find(name);
  return found == run.usage.end() ? std::nullopt : std::optional(found->second);
}

Bottleneck advise(Bottleneck verdict, const std::string& setting, const std::string& effect) {
  verdict.setting = setting;
  verdict.advice = fmt::format("set {} {}", setting, effect);
  return verdict;
}

Bottleneck no_setting(Bottleneck verdict, const std::string& advice) {
  verdict.advice = advice;
  return verdict;
}

std::string waiting(const RunFigures& run, const std::string& activity, double share) {
  return fmt::format(
      "{:.0f}% of the time was spent waiting for data, and {} was {:.0f}% of "
      "the loader's work",
      100 * run.data_wait_fraction, activity, 100 * share);
}

Bottleneck swapping(const RunFigures& run, double rate) {
  const Bottleneck verdict{"swap", fmt::format("{:.0f} MiB/s were read back from swap", rate)};
  if (run.cache == "ram") return advise(verdict, "data.cache=disk", "to keep pixels out of RAM");
  if (run.stage == "tmpfs") return advise(verdict, "data.stage=ext4", "to keep files out of RAM");
  if (!run.on_gpu && run.batch_size > 1) {
    return advise(verdict, fmt::format("data.batch_size={}", run.batch_size / 2),
                  "to need less RAM");
  }
  return no_setting(verdict, "close other programs; `ferry doctor` shows how to get more RAM");
}

Bottleneck reading(const RunFigures& run, double share) {
  const Bottleneck verdict{"reading", waiting(run, "reading", share)};
  if (run.includes_first_epoch && (run.stage != "off" || run.cache != "off")) {
    return no_setting(verdict, "only the first epoch reads from the source");
  }
  if (run.cache == "disk") return advise(verdict, "data.cache=ram", "if the pixels fit");
  if (run.stage == "off") return advise(verdict, "data.stage=ext4", "to read from a local copy");
  if (run.cache_turned_off) return advise(verdict, "data.cache=auto", "to read each file once");
  return advise(verdict, fmt::format("data.workers={}", 2 * run.workers),
                "to have more reads in flight");
}

Bottleneck decoding(const RunFigures& run, double share) {
  const Bottleneck verdict{"decoding", waiting(run, "decoding", share)};
  const auto more_workers = [&] {
    return advise(verdict, fmt::format("data.workers={}", run.cpu_threads), "to use every core");
  };
  if (2 * run.workers <= run.cpu_threads) return more_workers();
  if (run.cache_turned_off) return advise(verdict, "data.cache=auto", "to decode each image once");
  if (run.cache == "off") return advise(verdict, "data.cache=disk", "to decode each image once");
  if (run.includes_first_epoch) return no_setting(verdict, "only the first epoch decodes");
  if (run.on_gpu && run.cache != "gpu") {
    return advise(verdict, "data.cache=gpu", "if the pixels fit, to crop them on the GPU");
  }
  if (run.workers < run.cpu_threads) return more_workers();
  return no_setting(verdict, "every core is busy; a smaller data.image_size would need less");
}

Bottleneck uploading(const RunFigures& run, double share) {
  const Bottleneck verdict{"upload", waiting(run, "uploading", share)};
  if (!run.pinned) return advise(verdict, "data.pin_memory=true", "to copy while the GPU works");
  return advise(verdict, "data.cache=gpu", "if the pixels fit, to upload them once");
}

Bottleneck starved(const RunFigures& run) {
  // Workers share the reading and decoding, while copies take turns on one stream.
  const double workers = std::max(run.workers, 1);
  const double read = run.read_seconds / workers;
  const double decode = run.decode_seconds / workers;
  const double all = std::max(read + decode + run.upload_seconds, 1e-9);
  if (run.on_gpu && run.upload_seconds > read + decode) {
    return uploading(run, run.upload_seconds / all);
  }
  return read > decode ? reading(run, read / all) : decoding(run, decode / all);
}

Bottleneck computing(const RunFigures& run) {
  Bottleneck verdict{
      run.on_gpu ? "gpu" : "cpu",
      fmt::format("{:.0f}% of the time was spent waiting for data", 100 * run.data_wait_fraction)};
  if (!run.on_gpu) {
    return no_setting(verdict,
                      "the model sets the pace: a smaller model.name or "
                      "data.image_size would be faster, as would a GPU");
  }
  const auto busy = figure(run, "gpu_busy_fraction");
  if (busy) verdict.evidence += fmt::format(", and the GPU was {:.0f}% busy", 100 * *busy);
  if (figure(run, "gpu_memory_full_fraction").value_or(0) > 0.5 && run.batch_size > 1) {
    verdict.evidence += "; VRAM was full, so Windows may have moved part of it to RAM";
    return advise(verdict, fmt::format("data.batch_size={}", run.batch_size / 2), "to fit in VRAM");
  }
  const bool idle = busy && *busy < kBusyGpu;
  if (run.half_precision_unused && !(idle && run.cuda_graph_turned_off)) {
    return advise(verdict, "train.precision=auto", "to use the tensor cores");
  }
  if (run.cuda_graph_turned_off) {
    return advise(verdict, "train.cuda_graph=true", "to launch each step at once");
  }
  if (idle && !run.cuda_graph && run.batch_size > 0) {
    return advise(verdict, fmt::format("data.batch_size={}", 2 * run.batch_size),
                  "to give each kernel launch more work");
  }
  return no_setting(verdict,
                    "the model sets the pace: only a smaller model.name or "
                    "data.image_size would be faster");
}

}  // namespace

Bottleneck find_bottleneck(const RunFigures& run) {
  const double swap_in = figure(run, "swap_in_mib_per_second").value_or(0);
  if (swap_in >= kThrashingMibPerSecond) return swapping(run, swap_in);
  return run.data_wait_fraction >= kStarvedFraction ? starved(run) : computing(run);
}

std::string describe(const Bottleneck& bottleneck) {
  return fmt::format("bottleneck: {} ({}); {}", bottleneck.name, bottleneck.evidence,
                     bottleneck.advice);
}

}  // namespace ferry::doctor
