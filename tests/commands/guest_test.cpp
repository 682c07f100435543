// Ferry beside other code, which writes its weights and owns the process.
#include <csignal>
#include <sstream>
#include <thread>

#include "commands/library.h"

using namespace ferry;
using namespace ferry::test;
namespace nn = torch::nn;
using torch::Tensor;

namespace {

// Each way in which other code can give a weight new values.
const std::map<std::string, std::function<void(const Tensor&, const Tensor&)>> kWrites{
    {"in place",
     [](const Tensor& weight, const Tensor& values) {
       const torch::NoGradGuard no_grad;
       weight.copy_(values);
     }},
    {"through data()",
     [](const Tensor& weight, const Tensor& values) { weight.data().copy_(values); }},
    {"with set_data, in another layout", [](const Tensor& weight, const Tensor& values) {
       weight.set_data(values.clone(torch::MemoryFormat::Contiguous));
     }}};

// Halves every weight before each epoch. Every way of writing them must train alike.
void check_callbacks_that_write_weights(torch::Device device, Precision precision, bool graph) {
  std::vector<Tensor> results;
  for (const auto& entry : kWrites) {
    torch::manual_seed(0);
    const auto net = std::make_shared<FusedNet>();
    const Tensor images = torch::randn({16, 12, 12, 8}).permute({0, 3, 1, 2});
    TensorBatches batches = whole({images, torch::randint(8, {16}, torch::kLong)}, device);
    Trainer trainer(
        net, classification(), {.ema = 0.5},
        {.epochs = 4, .precision = precision, .cuda_graph = graph, .deterministic = true});
    trainer.on_epoch_begin([&](int64_t) {
      for (const Tensor& weight : net->parameters()) entry.second(weight, weight.detach() * -0.5);
    });
    const Metrics metrics = trainer.fit(batches, batches);
    results.push_back(
        torch::cat({net->parameters()[3].detach().cpu().flatten(),
                    torch::tensor({metrics.at("train_loss"), metrics.at("val_loss")})}));
    INFO(entry.first);
    CHECK(results.back().equal(results.front()));
  }
}

// Against a twin on libtorch's own operators that is given the same weights afresh.
void check_own_loop_that_writes_weights(torch::Device device, torch::ScalarType dtype) {
  torch::manual_seed(0);
  const Tensor images = torch::randn({16, 12, 12, 8}, device).permute({0, 3, 1, 2});
  const auto net = std::make_shared<FusedNet>();
  net->to(device);
  Optimizer optimizer(net, {.lr = 0.01});
  const auto forward = [&](FusedNet& module) {
    const Autocast autocast(device.type(), dtype);
    return module.forward(images);
  };
  for (const auto& [way, write] : kWrites) {
    INFO(way);
    forward(*net).square().mean().backward();
    optimizer.step();
    optimizer.zero_grad();
    for (const Tensor& weight : net->parameters()) write(weight, torch::randn_like(weight) * 0.3);
    FusedNet twin;
    twin.to(device);
    for (const auto& weight : net->named_parameters()) {
      twin.named_parameters()[weight.key()].data().copy_(weight.value().detach());
    }
    const Tensor outputs = forward(*net);
    const bool was_fused = fusion_enabled();
    set_fusion_enabled(false);
    CHECK(outputs.allclose(forward(twin), 0.02, 0.02));
    set_fusion_enabled(was_fused);
  }
}

// Everything process-wide that Ferry touches anywhere.
std::string process_state() {
  std::ostringstream state;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    state << reinterpret_cast<void*>(action.sa_handler) << ' ';
  }
  at::Context& context = at::globalContext();
  state << context.benchmarkCuDNN() << context.deterministicCuDNN() << context.allowTF32CuDNN()
        << context.deterministicAlgorithms() << context.deterministicFillUninitializedMemory()
        << static_cast<int>(context.float32MatmulPrecision()) << torch::get_num_threads()
        << torch::GradMode::is_enabled() << Autocast::current(torch::kCPU);
  for (const torch::Device device : {torch::Device(torch::kCPU), torch::Device(torch::kCUDA, 0)}) {
    if (device.is_cuda() && !torch::cuda::is_available()) continue;
    const Tensor bytes = context.defaultGenerator(device).get_state();
    state << ' ' << (bytes * torch::arange(bytes.numel())).sum().item<int64_t>();
  }
  return state.str();
}

}  // namespace

TEST_CASE("callbacks and own loops may write weights in any way") {
  check_callbacks_that_write_weights(torch::kCPU, Precision::fp32, false);
  check_own_loop_that_writes_weights(torch::kCPU, torch::kFloat);
}

TEST_CASE("fused layers follow weights that other code writes, under a graph too", "[gpu]") {
  SKIP_UNLESS(torch::cuda::is_available(), "no GPU");
  check_callbacks_that_write_weights(torch::kCUDA, Precision::fp16, false);
  check_callbacks_that_write_weights(torch::kCUDA, Precision::fp16, true);
  check_own_loop_that_writes_weights(torch::kCUDA, torch::kHalf);
}

TEST_CASE("the optimizer keeps its moments with a weight whose layout changes") {
  const Tensor start = torch::randn({4, 3, 2, 2}, torch::kDouble);
  const Tensor ours = start.contiguous(torch::MemoryFormat::ChannelsLast).requires_grad_();
  const Tensor theirs = start.clone().requires_grad_();
  Optimizer optimizer({{"weight", ours}}, {.kind = OptimizerKind::adamw, .lr = 0.1});
  torch::optim::AdamW reference({theirs}, torch::optim::AdamWOptions(0.1).weight_decay(0.05));
  for (int step = 0; step < 4; ++step) {
    if (step == 2) ours.set_data(ours.detach().contiguous());
    theirs.mutable_grad() = torch::randn_like(start);
    ours.mutable_grad() = theirs.grad().clone();
    optimizer.step();
    reference.step();
  }
  CHECK(ours.allclose(theirs, 0, 1e-12));
}

TEST_CASE("an own loop saves and loads its state, and a misfit changes nothing") {
  const test::TempDir folder;
  const nn::Linear net(4, 2);
  Optimizer optimizer(net, {});
  net->weight.sum().backward();
  optimizer.step();
  save_state(optimizer.state(), folder / "optimizer.safetensors");
  const Optimizer fresh(net, {});
  load_state(fresh.state(), folder / "optimizer.safetensors");
  CHECK(fresh.state()[1].second.equal(optimizer.state()[1].second));

  const Tensor first = torch::zeros({2});
  save_state({{"first", torch::ones({2})}}, folder / "short.safetensors");
  CHECK_CONTAINS(test::input_error_of([&] {
                   load_state({{"first", first}, {"second", first}}, folder / "short.safetensors");
                 }),
                 "short.safetensors: the saved state lacks second");
  CHECK(first.sum().item<double>() == 0);
}

// It uses the GPU where there is one.
TEST_CASE("an experiment, a loader and a trainer leave the process as they found it", "[gpu]") {
  const test::TempDir folder;
  const nn::Sequential net(nn::Flatten(), nn::Linear(28 * 28, 10));
  const torch::Device device = torch::cuda::is_available() ? torch::kCUDA : torch::kCPU;
  const int threads = torch::get_num_threads();
  torch::set_num_threads(static_cast<int>(std::thread::hardware_concurrency()) + 1);
  at::globalContext().setFloat32MatmulPrecision("medium");
  std::vector<std::string> lines;
  set_log_handler([&](LogLevel, std::string_view line) { lines.emplace_back(line); });
  const std::string before = process_state();

  Experiment(Config::load("mnist.yaml",
                          {"train.max_steps=2", "train.deterministic=true",
                           "train.gpu_memory_gib=1", "run.dir=" + (folder / "run").string()}))
      .run();
  CHECK(process_state() == before);
  // Beyond the run's cap.
  if (device.is_cuda()) CHECK_NOTHROW(torch::empty({int64_t{1} << 28}, device));

  Loader batches(open_source({}).train, {}, Split::training, device);
  Trainer(net, classification(), {}, {.max_steps = 3, .deterministic = true}).fit(batches);
  CHECK(process_state() == before);

  set_log_handler({});
  CHECK(std::ranges::count_if(lines, [](auto& line) { return line.starts_with("epoch 1/"); }) == 2);
  CHECK_CONTAINS(read_file(folder / "run/train.log"), "epoch 1/");
  at::globalContext().setFloat32MatmulPrecision("highest");
  torch::set_num_threads(threads);
}
