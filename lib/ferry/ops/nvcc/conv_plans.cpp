#include <ferry/ops/nvcc/conv_plans.h>

#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <mutex>

#include <ferry/base/error.h>
#include <ferry/base/locations.h>
#include <ferry/base/log.h>
#include <ferry/base/stopwatch.h>
#include <ferry/ops/nvcc/cuda_event.h>
#include <ferry/ops/nvcc/cudnn_graph.h>

namespace ferry::fast_path {
namespace {

// Enough for the plans that win, and little beside a batch's activations.
constexpr size_t workspace_limit = size_t{256} << 20;
constexpr size_t finalists = 4;
// Images of ever new sizes must not each pay for a search.
constexpr int sizes_searched_per_layer = 4;
constexpr float never = std::numeric_limits<float>::infinity();

// All of a problem but the size of its input.
std::string layer_name(const ConvProblem& p) {
  constexpr std::array passes{"forward", "dinput", "dweight", "folded"};
  return fmt::format("{}{}{},{},{}>{},k{}x{},s{},p{},d{},g{}",
                     passes.at(static_cast<size_t>(p.pass)), p.residual ? "+add" : "",
                     p.relu ? "+relu" : "", p.input.dtype == kernels::Dtype::f16 ? "fp16" : "bf16",
                     p.input.channels, p.filters, p.kernel_height, p.kernel_width, p.stride,
                     p.padding, p.dilation, p.groups);
}

std::filesystem::path store_file(int device) {
  cudaDeviceProp card{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&card, device));
  std::string name = card.name;
  std::ranges::replace_if(name, [](unsigned char letter) { return !std::isalnum(letter); }, '-');
  return cache_folder() / "plans" /
         fmt::format("{}-{}sm-cudnn{}.txt", name, card.multiProcessorCount, cudnnGetVersion());
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

// Milliseconds a run; `never` if the plan fails or its workspace does not fit.
float time_plan(const ConvPlan& plan, const PlanRequest& request, int runs) {
  c10::DataPtr workspace;
  try {
    workspace = c10::GetAllocator(c10::kCUDA)->allocate(plan.workspace_bytes());
  } catch (const c10::OutOfMemoryError&) {
    return never;
  }
  const CudaEvent start(cudaEventDefault);
  const CudaEvent stop(cudaEventDefault);
  kernels::hold_stream(50 * runs, request.stream);
  start.record(request.stream);
  for (int run = 0; run < runs; ++run) {
    if (plan.try_run(request.buffers, workspace.get(), request.stream)) continue;
    // A launch that was refused must not be blamed on the next kernel.
    cudaGetLastError();
    return never;
  }
  stop.record(request.stream);
  return stop.milliseconds_since(start) / static_cast<float>(runs);
}

std::optional<ConvPlan> first_suggestion(const ConvGraph& graph, bool deterministic) {
  std::optional<ConvPlan> smallest;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const PlanChoice& choice : graph.suggestions(mode)) {
      std::optional<ConvPlan> plan = graph.build(choice, deterministic);
      if (!plan) continue;
      if (plan->workspace_bytes() <= workspace_limit) return plan;
      if (!smallest || plan->workspace_bytes() < smallest->workspace_bytes()) smallest = plan;
    }
  }
  return smallest;
}

// Times every suggestion once, and the best few at length.
std::optional<ConvPlan> search(const ConvGraph& graph, const std::string& name,
                               const PlanRequest& request) {
  const Stopwatch watch;
  std::vector<PlanChoice> seen;
  std::vector<std::pair<float, ConvPlan>> timed;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B}) {
    for (const PlanChoice& choice : graph.suggestions(mode)) {
      if (std::ranges::count(seen, choice) > 0) continue;
      seen.push_back(choice);
      std::optional<ConvPlan> plan = graph.build(choice, false);
      if (!plan || plan->workspace_bytes() > workspace_limit) continue;
      // The first run also loads the kernel.
      if (time_plan(*plan, request, 1) == never) continue;
      const float milliseconds = time_plan(*plan, request, 1);
      timed.emplace_back(milliseconds, std::move(*plan));
    }
  }
  const auto by_time = [](const auto& a, const auto& b) { return a.first < b.first; };
  std::ranges::sort(timed, by_time);
  timed.resize(std::min(timed.size(), finalists));
  for (auto& [milliseconds, plan] : timed) milliseconds = time_plan(plan, request, 6);
  const auto best = std::ranges::min_element(timed, by_time);
  if (best == timed.end() || best->first == never) return {};
  log::debug(fmt::format("{}: engine {} takes {:.0f} us; {} plans searched in {:.2f} s", name,
                         best->second.choice().engine, best->first * 1e3, seen.size(),
                         watch.seconds()));
  return best->second;
}

class DevicePlans {
 public:
  explicit DevicePlans(int device) : store_(store_file(device)) {
    for (cudnnHandle_t& handle : handles_) {
      if (cudnnCreate(&handle) != CUDNN_STATUS_SUCCESS) {
        throw Error("cannot start cuDNN: " + last_cudnn_error(),
                    "`ferry doctor` checks the driver and the free GPU memory");
      }
    }
  }

  const ConvPlan* find(const ConvProblem& problem, const PlanRequest& request) {
    const kernels::Extent& input = problem.input;
    const std::string name =
        fmt::format("{},{}x{}x{}", layer_name(problem), input.images, input.height, input.width);
    auto found = plans_.find({name, request.deterministic});
    if (found == plans_.end()) {
      found = plans_.emplace(std::pair(name, request.deterministic), choose(problem, name, request))
                  .first;
    }
    return found->second ? &*found->second : nullptr;
  }

  std::mutex mutex;

 private:
  std::optional<ConvPlan> choose(const ConvProblem& problem, const std::string& name,
                                 const PlanRequest& request) {
    const ConvGraph graph(handles_.at(problem.pass == ConvPass::weight_gradient), problem);
    if (request.deterministic) return first_suggestion(graph, true);
    const bool worth_searching = note_size(problem, request.training);
    if (const auto stored = store_.find(name)) {
      if (auto plan = graph.build(*stored, false)) return plan;
    }
    if (worth_searching && !is_capturing(request.stream)) {
      if (auto plan = search(graph, name, request)) {
        store_.add(name, plan->choice());
        return plan;
      }
    }
    return first_suggestion(graph, false);
  }

  // Returns whether the problem is likely to come often, unlike a validation set's last batch.
  bool note_size(const ConvProblem& problem, bool training) {
    auto& sizes = sizes_[layer_name(problem)];
    const kernels::Extent& input = problem.input;
    const bool remainder =
        !training && std::ranges::any_of(sizes, [&](const kernels::Extent& seen) {
          return seen.height == input.height && seen.width == input.width &&
                 seen.images > input.images;
        });
    if (remainder || sizes.size() >= sizes_searched_per_layer) return false;
    sizes.push_back(input);
    return true;
  }

  // Weight gradients have their own, because they run beside the rest.
  std::array<cudnnHandle_t, 2> handles_{};
  PlanStore store_;
  std::map<std::pair<std::string, bool>, std::optional<ConvPlan>> plans_;
  std::map<std::string, std::vector<kernels::Extent>> sizes_;
};

DevicePlans& device_plans() {
  static std::mutex mutex;
  // Never destroyed: CUDA may be gone by the time that statics are.
  static auto& devices = *new std::map<int, DevicePlans>;
  const c10::DeviceIndex device = c10::cuda::current_device();
  const std::lock_guard lock(mutex);
  return devices.try_emplace(device, device).first->second;
}

}  // namespace

const ConvPlan* find_plan(const ConvProblem& problem, const PlanRequest& request) {
  DevicePlans& plans = device_plans();
  const std::lock_guard lock(plans.mutex);
  return plans.find(problem, request);
}

size_t workspace_bytes(const ConvPlan& plan) { return plan.workspace_bytes(); }

void run_plan(const ConvPlan& plan, const ConvBuffers& buffers, void* workspace,
              cudaStream_t stream) {
  const std::lock_guard lock(device_plans().mutex);
  if (!plan.try_run(buffers, workspace, stream)) {
    throw Error("cuDNN failed to run a convolution: " + last_cudnn_error(),
                "FERRY_FUSED=0 leaves convolutions to libtorch");
  }
}

}  // namespace ferry::fast_path
