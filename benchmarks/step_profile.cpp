// Where a model's captured forward and backward pass spend their time, kernel by kernel.
//
//   step_profile MODEL BATCH [size=224] [classes=1000] [bf16] [inference] [timeline]
//
// MODEL is a built-in model's name, or a file that ferry.export_model wrote.
#include <ATen/Context.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <c10/util/Type.h>
#include <cupti_activity.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <map>

#include <ferry/base/error.h>
#include <ferry/base/program.h>
#include <ferry/base/stopwatch.h>
#include <ferry/models/registry.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/half_weights.h>

namespace ferry {
namespace {

struct Launch {
  std::string name;
  uint64_t start;
  uint64_t end;
};
std::vector<Launch> launches;

const char* kind_of(const std::string& kernel) {
  if (kernel.starts_with("ferry::filter_") || kernel.starts_with("ferry::weight_shares_")) {
    return "depthwise";
  }
  if (kernel.starts_with("ferry::attention_")) return "attention";
  if (kernel.starts_with("ferry::")) return "other fused layers";
  return kernel.starts_with("at::") ? "ATen" : "cuDNN and cuBLAS";
}

void lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *size = size_t{8} << 20;
  *buffer = static_cast<uint8_t*>(std::aligned_alloc(8, *size));
  *most_records = 0;
}

void read_buffer(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
                 size_t filled) {
  for (CUpti_Activity* record = nullptr;
       cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS;) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
        record->kind != CUPTI_ACTIVITY_KIND_KERNEL) {
      continue;
    }
    const auto* kernel = reinterpret_cast<const CUpti_ActivityKernel10*>(record);
    std::string name = c10::demangle(kernel->name);
    for (const std::string noise : {"void ", "(anonymous namespace)::", "kernels::", "native::"}) {
      for (size_t at = 0; (at = name.find(noise)) != std::string::npos;)
        name.erase(at, noise.size());
    }
    launches.push_back({name.substr(0, 110), kernel->start, kernel->end});
  }
  std::free(buffer);
}

void print_profile(const std::function<void()>& step, bool timeline) {
  // Kernels that overlap slow each other, so outside a timeline they run one at a time.
  const auto kind = timeline ? CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL : CUPTI_ACTIVITY_KIND_KERNEL;
  cuptiActivityRegisterCallbacks(lend_buffer, read_buffer);
  cuptiActivityEnable(kind);
  // Tracing slows the first replay.
  for (int replay = 0; replay < 3; ++replay) {
    launches.clear();
    step();
    synchronize(at::kCUDA);
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }
  cuptiActivityDisable(kind);
  std::ranges::sort(launches, {}, &Launch::start);

  std::map<std::string, std::pair<double, int>> by_name;
  std::map<std::string, double> by_author;
  for (const Launch& launch : launches) {
    const double microseconds = static_cast<double>(launch.end - launch.start) / 1e3;
    by_name[launch.name].first += microseconds;
    by_name[launch.name].second += 1;
    by_author[kind_of(launch.name)] += microseconds;
    if (timeline)
      fmt::print("at {:7.0f} {:6.1f} {:.90}\n",
                 static_cast<double>(launch.start - launches[0].start) / 1e3, microseconds,
                 launch.name);
  }
  std::multimap<double, std::string, std::greater<>> lines;
  for (const auto& [name, total] : by_name)
    lines.emplace(total.first, fmt::format("{:4} x {}", total.second, name));
  for (const auto& [microseconds, line] : lines) fmt::print("{:8.0f} us {}\n", microseconds, line);
  for (const auto& [author, microseconds] : by_author)
    fmt::print("{}: {:.3f} ms, ", author, microseconds / 1e3);
  fmt::print("{} launches\n", launches.size());
}

double median_milliseconds(Graph& graph) {
  constexpr int replays = 10;
  std::vector<double> rounds(5);
  for (double& milliseconds : rounds) {
    synchronize(at::kCUDA);
    const Stopwatch watch;
    for (int replay = 0; replay < replays; ++replay) graph.replay();
    synchronize(at::kCUDA);
    milliseconds = watch.seconds() * 1e3 / replays;
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

int profile(const std::vector<std::string>& words) {
  if (words.size() < 2)
    throw InputError(
        "usage: step_profile MODEL BATCH [size=N] [classes=N] [bf16] [inference] [timeline]");
  if (!gpu_available()) throw Error("no GPU: " + why_no_gpu());
  const auto has = [&](const char* flag) { return std::ranges::count(words, flag) > 0; };
  const auto number = [&](const std::string& key, int usual) {
    const auto found =
        std::ranges::find_if(words, [&](const std::string& word) { return word.starts_with(key); });
    return found == words.end() ? usual : std::stoi(found->substr(key.size()));
  };
  const Stopwatch since_start;
  const int64_t batch = std::stoi(words[1]);
  const ModelShape shape{3, number("classes=", 1000), number("size=", 224), number("size=", 224)};
  const at::ScalarType type = has("bf16") ? at::kBFloat16 : at::kHalf;
  const bool training = !has("inference");
  const at::Device device(at::kCUDA, 0);
  at::globalContext().setBenchmarkCuDNN(true);

  const ComputeStream stream(device);
  ModelOptions options{.name = words[0],
                       .drop_path = words[0].starts_with("efficientnet") ? 0.2 : 0};
  if (std::filesystem::is_regular_file(words[0])) options = {.name = "exported", .file = words[0]};
  const Model model = make_model(options, shape);
  model.to(device);
  model.set_training(training);
  std::list<KeptHalfWeight> kept;
  for (const auto& [name, weight] : model.parameters()) {
    if (weight.dim() > 1) kept.emplace_back(weight, type);
  }
  const at::Tensor images = at::randn({batch, 3, shape.height, shape.width}, device)
                                .to(type)
                                .contiguous(at::MemoryFormat::ChannelsLast);
  at::Tensor classes;

  const auto step = [&] {
    const c10::AutoGradMode mode(training);
    for (const auto& [name, weight] : model.parameters()) weight.mutable_grad().reset();
    at::Tensor loss;
    {
      const Autocast autocast(at::kCUDA, type);
      const at::Tensor scores = model.forward(images);
      if (!classes.defined())
        classes = at::randint(shape.classes, scores.select(1, 0).sizes(), device).to(at::kLong);
      loss = at::cross_entropy_loss(scores, classes).mul(1024);
    }
    if (training) loss.backward();
  };
  step();
  step();
  Graph graph(step);
  const double ready = since_start.seconds();
  fmt::print("{} at batch {}: {:.3f} ms without the optimizer; ready after {:.1f} s; peak {} MiB\n",
             words[0], batch, median_milliseconds(graph), ready, gpu_memory_peak(device) >> 20);
  if (has("timeline")) {
    print_profile([&] { graph.replay(); }, true);
  } else {
    print_profile(step, false);
  }
  return 0;
}

}  // namespace
}  // namespace ferry

int main(int count, char** words) {
  return ferry::run_program([&] { return ferry::profile({words + 1, words + count}); });
}
