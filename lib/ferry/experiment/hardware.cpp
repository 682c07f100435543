#include <ferry/experiment/hardware.h>

#include <ATen/Parallel.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/dist/ranks.h>
#include <ferry/doctor/gpu_limits.h>
#include <ferry/loader/host/feed.h>
#include <ferry/models/entry.h>
#include <ferry/models/layout.h>
#include <ferry/platform/environment.h>
#include <ferry/platform/resources.h>
#include <ferry/train/precision.h>

namespace ferry {
namespace {

constexpr const char* kAskDoctor =
    "`ferry doctor` finds the cause; device=cpu trains without a GPU";

// Only a PC that has no NVIDIA card falls back to the CPU without a warning.
void explain_missing_gpu(const std::string& asked) {
  const auto obstacle = doctor::find_gpu_obstacle(TORCH_VERSION, "", std::nullopt);
  if (asked != "auto") {
    throw InputError(fmt::format("device={} needs a GPU: {}", asked,
                                 obstacle ? obstacle->message : why_no_gpu()),
                     obstacle ? obstacle->fix : kAskDoctor);
  }
  if (obstacle) {
    log::warn(
        fmt::format("the GPU cannot be used, so this runs on the CPU, far more slowly: {}\n{}",
                    obstacle->message, obstacle->fix));
  }
}

void require_supported_gpu(c10::Device device) {
  const std::string build = at::detail::getCUDAHooks().showConfig();
  if (const auto obstacle = doctor::find_gpu_obstacle(TORCH_VERSION, build, device.index())) {
    throw Error(obstacle->message, obstacle->fix + "\ndevice=cpu trains without a GPU");
  }
}

c10::Device choose_device(const std::string& asked, const Group& group) {
  if (asked == "cpu") return c10::kCPU;
  const int cards = gpu_count();
  if (cards == 0) {
    explain_missing_gpu(asked);
    return c10::kCPU;
  }
  if (!asked.starts_with("cuda:")) return group.device();
  const int index = std::stoi(asked.substr(5));
  if (index >= cards) {
    throw InputError(fmt::format("there is no device {}", asked),
                     fmt::format("the last card here is cuda:{}", cards - 1));
  }
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)};
}

// CUDA can be "available", and still fail in a way that the versions do not show.
void run_first_kernel(c10::Device device) {
  try {
    at::zeros({1}, at::TensorOptions(device)).add(1).item<float>();
  } catch (const c10::Error& error) {
    const std::string_view message = error.what_without_backtrace();
    throw Error(fmt::format("the GPU cannot run a kernel: {}", split(message, '\n').front()),
                kAskDoctor);
  }
}

}  // namespace

Hardware::Hardware(const Settings& asked, const Group& group)
    : group_(group),
      device_(choose_device(asked.device, group)),
      deterministic_(asked.train.deterministic),
      cap_gib_(asked.gpu_memory_gib) {
  if (device_.is_cuda()) require_supported_gpu(device_);
  const Ranks& ranks = ranks_of(group);
  const bool names_card = asked.device.starts_with("cuda:");
  precision_ = resolve_precision(asked.train.precision, device_);
  // A graph would freeze whatever the user's own code computes on the host.
  const ModelEntry& model = model_entry(asked.model.name);
  const bool all_built_in = (model.is_built_in || model.is_graph) && asked.has_built_in_loss();
  uses_graph_ = device_.is_cuda() && asked.train.cuda_graph.value_or(all_built_in);
  // libtorch counts the machine's cores, whatever a container allows.
  if (const int cores = std::max(usable_cores() / ranks.local_size(), 1);
      cores < at::get_num_threads()) {
    threads_before_ = at::get_num_threads();
    at::set_num_threads(cores);
  }

  if (device_.is_cuda()) {
    ranks_on_card_ = (ranks.local_size() - 1) / (names_card ? 1 : gpu_count()) + 1;
    start_up_ = std::async(std::launch::async, run_first_kernel, device_);
    const GpuInfo card = gpu_info(device_);
    name_ = card.name;
    channels_last_ = ferry::prefers_channels_last(card, dtype_of(precision_));
    log::info(fmt::format("device     {}: {}, {}", device_.str(), name_, human_bytes(card.memory)));
    if (!FERRY_WITH_KERNELS) {
      log::warn(
          "Ferry was built without nvcc, so ATen's slower operators stand in for its kernels");
    }
  } else {
    name_ = "cpu";
    log::info(fmt::format("device     cpu, {} threads{}", at::get_num_threads(),
                          asked.device == "auto" ? " (no GPU: " + why_no_gpu() + ")" : ""));
  }
  if (!ranks.connected()) log_precision();
  // Given rank 0's card, a repeat of the run would put every rank on it.
  device_key_ = ranks.size() == 1 || names_card ? device_.str() : c10::Device(device_.type()).str();

  MathModes::Switches switches{.tune_cudnn = !deterministic_,
                               .tf32 = precision_ == Precision::tf32};
  if (deterministic_) switches.deterministic = true;
  modes_.emplace(switches);
}

Hardware::~Hardware() {
  if (threads_before_) at::set_num_threads(*threads_before_);
}

void Hardware::log_precision() const {
  log::info(fmt::format("precision  {}{}{}{}", name_of(precision_),
                        precision_ == Precision::fp16 ? " with loss scaling" : "",
                        uses_graph_ ? ", one CUDA graph a step" : "",
                        deterministic_ ? ", deterministic" : ""));
}

std::optional<int> Hardware::cuda_index() const {
  return device_.is_cuda() ? std::optional<int>(device_.index()) : std::nullopt;
}

void Hardware::wait_until_ready() {
  if (!start_up_.valid()) return;
  start_up_.get();
  if (cap_gib_) {
    cap_.emplace(device_, static_cast<uint64_t>(*cap_gib_ * 0x1p30));
  } else if (detect_environment().is_wsl()) {
    // Past the card's memory WSL spills into system RAM and crawls, where Linux would fail. The
    // headroom is for cuDNN, graphs and the Windows desktop.
    const uint64_t free =
        doctor::FreeGpuMemory(device_.index()).at_most(gpu_memory_left(device_)) / ranks_on_card_;
    const uint64_t headroom = std::min(std::max<uint64_t>(512 << 20, free / 10), free / 2);
    cap_.emplace(device_, gpu_memory_held(device_) + free - headroom);
    log::info(fmt::format("gpu memory capped at {}, below where WSL spills into system RAM",
                          human_bytes(free - headroom)));
  }
}

void Hardware::connect_ranks() {
  Ranks& ranks = ranks_of(group_);
  if (!ranks.connected()) return;
  const bool by_nccl = ranks.use_device(device_);
  if (!by_nccl) uses_graph_ = false;
  log::info(fmt::format("ranks      {}, of which {} on this host, through {}", ranks.size(),
                        ranks.local_size(), by_nccl ? "NCCL" : "Gloo"));
  log_precision();
  if (ranks_on_card_ > 1 && !by_nccl && ranks.local_rank() == 0) {
    log::warn(
        "several ranks share a GPU, which is slower than one rank on it; give each a card, "
        "and leave `device` at auto");
  }
}

LoaderOptions Hardware::share_of_host(LoaderOptions options) const {
  return ferry::share_of_host(std::move(options), ranks_of(group_).local_size(), device_.is_cuda());
}

}  // namespace ferry
