#include <ferry/experiment/step_bench.h>

#include <ATen/ops/randint.h>
#include <c10/core/GradMode.h>
#include <unistd.h>

#include <algorithm>

#include <ferry/base/files.h>
#include <ferry/base/stopwatch.h>
#include <ferry/base/text.h>
#include <ferry/experiment/hardware.h>
#include <ferry/experiment/run_task.h>
#include <ferry/loader/loader.h>
#include <ferry/run/records.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/state.h>
#include <ferry/tensor/text_batch.h>
#include <ferry/train/precision.h>
#include <ferry/train/step.h>
#include <ferry/weights/weights.h>

namespace ferry {
namespace {

// As in benchmarks/torch_peer.py.
constexpr int kWarmUpSteps = 8;
constexpr int kRounds = 5;
constexpr double kRate = 0.01;

// Includes loading libtorch, as the peer's figure includes importing it.
double process_age_seconds() {
  constexpr size_t kStartTimeAfterName = 20;
  const std::string status = read_file("/proc/self/stat");
  const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
  const double ticks = std::stod(std::string(fields.at(kStartTimeAfterName)));
  return std::stod(read_file("/proc/uptime")) - ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

void repeat(int times, at::Device device, const std::function<void()>& work) {
  for (int time = 0; time < times; ++time) work();
  synchronize(device);
}

double median_milliseconds(int steps, at::Device device, const std::function<void()>& work) {
  std::array<double, kRounds> rounds{};
  for (double& round : rounds) {
    const Stopwatch clock;
    repeat(steps, device, work);
    round = 1e3 * clock.seconds() / steps;
  }
  std::sort(rounds.begin(), rounds.end());
  return rounds[kRounds / 2];
}

at::Tensor random_targets(const ResolvedSettings& settings, at::Device device) {
  const int64_t size = settings.loader.batch_size;
  const ModelShape& shape = settings.shape;
  if (detail::is_vector(settings.source.target)) {
    return at::randint(2, {size, shape.classes}, at::device(device).dtype(at::kFloat));
  }
  std::vector<int64_t> sizes{size};
  if (settings.source.masks) sizes = {size, shape.height, shape.width};
  return at::randint(shape.classes, sizes, at::device(device).dtype(at::kLong));
}

}  // namespace

std::string bench_step(const Config& config, const StepBenchOptions& options) {
  Settings asked = read_settings(config);
  asked.loader.image_size = asked.loader.image_size.value_or(224);
  asked.loader.channels = asked.loader.channels.value_or(3);
  // The weights decide a text model's size. Without them it is BERT-base.
  if (asked.source.text && !asked.weights.empty()) {
    asked.text_model = open_weights(asked.weights, asked.model.name).text_model;
  }
  Hardware hardware(asked);
  const at::Device device = hardware.device();
  const ResolvedSettings settings =
      on_hardware(resolve_without_data(asked, std::vector<std::string>(options.classes)), hardware);
  const ModelShape& shape = settings.shape;
  const SeededGenerators seeded(device, settings.seed);
  const Model model = make_model(settings.model, shape);
  hardware.wait_until_ready();

  const ComputeStream stream(device);
  model.to(device);
  const int64_t size = settings.loader.batch_size;
  const at::ScalarType dtype = dtype_of(settings.train.precision);
  const BertConfig bert = settings.text_model ? settings.text_model->config : BertConfig();
  const at::Tensor ids = at::randint(bert.vocabulary, {size, settings.max_tokens},
                                     at::device(device).dtype(at::kLong));
  const TextInputs texts{ids, ids.new_ones(ids.sizes()), ids.new_zeros(ids.sizes()), ids.numel()};
  const at::Tensor bytes = at::randint(256, {size, shape.height, shape.width, shape.channels},
                                       at::device(device).dtype(at::kByte));
  const at::Tensor targets = random_targets(settings, device);
  const auto make_batches = [&] {
    if (settings.source.text)
      return Batches(settings.train.accumulate, texts.with_targets(targets));
    return Batches(settings.train.accumulate,
                   {.inputs = normalize_images(bytes, {0.45}, {0.225}, dtype), .targets = targets});
  };

  const bool graph = *settings.train.cuda_graph;
  TrainStep step(model, make_task(settings).loss, settings.optimizer,
                 {.device = device,
                  .precision = settings.train.precision,
                  .cuda_graph = graph,
                  .split_batches = settings.train.split_batches == true,
                  .backs_up_on_host = true});
  const double rate = settings.source.text ? *settings.optimizer.lr : kRate;
  const auto train = [&] { step.run(make_batches(), rate); };
  repeat(kWarmUpSteps, device, train);
  Metrics figures{{"batch", static_cast<double>(size)}, {"ready_seconds", process_age_seconds()}};
  figures["step_ms"] = median_milliseconds(options.steps, device, train);
  figures["images_per_second"] =
      1e3 * static_cast<double>(size * settings.train.accumulate) / figures["step_ms"];
  if (device.is_cuda())
    figures["peak_gpu_mib"] = static_cast<double>(gpu_memory_peak(device) >> 20);
  if (has_nan(step.state()))
    throw Error("the weights are not finite, so the timing does not count");

  const c10::NoGradGuard no_grad;
  model.set_training(false);
  const auto forward = [&](const Batches& batches) {
    const Autocast autocast(device.type(), dtype);
    model.forward(batches.front());
  };
  forward(make_batches());
  std::optional<CapturedCall> captured;
  if (graph) captured.emplace(forward, make_batches(), step.captured());
  figures["inference_ms"] = median_milliseconds(options.steps, device, [&] {
    const Batches batches = make_batches();
    if (!captured || !captured->replay(batches)) forward(batches);
  });
  return metrics_json(figures, {{"model", settings.model.name},
                                {"device", hardware.name()},
                                {"precision", name_of(settings.train.precision)}});
}

}  // namespace ferry
