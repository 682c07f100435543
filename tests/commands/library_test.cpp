// The library as its users see it, through the public headers alone. It is one file because
// libtorch's module headers take a minute to compile.
#include <fcntl.h>
#include <torch/torch.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include <ferry/ferry.h>

// libtorch has a CHECK of its own.
#undef CHECK
#include "support/test.h"

using namespace ferry;
namespace nn = torch::nn;
using torch::Tensor;

namespace {

const OptimizerOptions kPlainSgd{.lr = 0.1, .weight_decay = 0, .momentum = 0};
const ScheduleOptions kConstant{.kind = ScheduleKind::constant};

Tensor squared_error(const Tensor& outputs, const Batch& batch) {
  return torch::mse_loss(outputs, batch.targets);
}

// The target is the sum of the four inputs.
Batch sums(int count) {
  const Tensor inputs = torch::randn({count, 4});
  return {inputs, inputs.sum(1, true)};
}

TensorBatches whole(const Batch& samples, torch::Device device = torch::kCPU) {
  return {samples, {.batch_size = static_cast<int>(samples.size())}, Split::validation, device};
}

std::string text_of(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

struct FusedNet : nn::Module {
  Tensor forward(const Tensor& images) {
    const Features features = second(first(images, {.activation = Activation::relu}).main);
    return global_average_pool(features.main).to(torch::kFloat);
  }
  ConvNorm first{*this, "conv1", "bn1", {.in = 8, .out = 16}};
  ConvNorm second{*this, "conv2", "bn2", {.in = 16, .out = 8}};
};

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

struct TableOptions {
  int rows = 100;
  bool classes = false;
};

void declare(Keys& keys, TableOptions& options) {
  keys.add("rows", options.rows, Range::at_least(0));
  keys.add("classes", options.classes);
}

struct RampOptions {
  double slope = 1;
};

void declare(Keys& keys, RampOptions& options) { keys.add("slope", options.slope); }

// Writes a config that names what it registers.
std::string table_config(const test::TempDir& folder) {
  static const bool registered = [] {
    register_dataset<TableOptions>("table", [](const TableOptions& options, const SourceOptions&) {
      Batch samples = sums(options.rows);
      if (options.classes) samples.targets = samples.inputs.argmax(1);
      return TensorSource{samples};
    });
    const auto linear = [](const ModelShape& shape) {
      return nn::Linear(shape.channels, shape.classes);
    };
    register_model("regressor", ModelKind::custom, linear);
    register_model("classifier", ModelKind::classification, linear);
    register_loss<RampOptions>("ramp", [](const RampOptions& options, const ModelShape&) {
      const auto weight = std::make_shared<double>();
      return Task{
          .loss = [weight](const Tensor& outputs,
                           const Batch& batch) { return *weight * squared_error(outputs, batch); },
          .on_epoch_begin =
              [weight, options](int64_t epoch) {
                *weight = options.slope * static_cast<double>(epoch);
              }};
    });
    return true;
  }();
  REQUIRE(registered);
  return folder.write("table.yaml",
                      "task: custom\nmodel.name: regressor\nloss.name: ramp\ndata.name: table\n"
                      "data.batch_size: 10\noptimizer.lr: 0.01\ntrain.epochs: 4\n"
                      "run.dir: " +
                          (folder / "run").string());
}

// The exit code, and what it printed and logged.
std::pair<int, std::string> run_main(const test::TempDir& folder, std::vector<std::string> words) {
  words.insert(words.begin(), "program");
  std::vector<char*> argv;
  argv.reserve(words.size());
  for (std::string& word : words) argv.push_back(word.data());
  std::string said;
  set_log_handler([&](LogLevel, std::string_view line) { said.append(line) += '\n'; });
  std::fflush(stdout);
  const int terminal = dup(STDOUT_FILENO);
  const int file = creat((folder / "printed").c_str(), 0600);
  dup2(file, STDOUT_FILENO);
  const int code = train_main(static_cast<int>(argv.size()), argv.data());
  std::fflush(stdout);
  dup2(terminal, STDOUT_FILENO);
  close(file);
  close(terminal);
  set_log_handler({});
  return {code, said + text_of(folder / "printed")};
}

}  // namespace

TEST_CASE("a holder, with tensors, a bare loss and a metric that should fall, learns a sum") {
  torch::manual_seed(0);
  const test::TempDir folder;
  nn::Sequential net(nn::Linear(4, 8), nn::Linear(8, 1));
  TensorBatches train(sums(200), {.batch_size = 20}, Split::training, torch::kCPU);
  const Batch unseen = sums(50);
  TensorBatches val(unseen, {.batch_size = 16}, Split::validation, torch::kCPU);
  const auto error = mean_metric("error", Better::lower, [](const Tensor& out, const Batch& batch) {
    return (out - batch.targets).abs();
  });
  const Metrics result = Trainer(net, Task{squared_error, error}, {.lr = 0.01},
                                 {.epochs = 9, .run_dir = folder / "run"})
                             .fit(train, val);
  const auto expected = (net->forward(unseen.inputs) - unseen.targets).abs().mean().item<double>();
  CHECK(expected < 0.05);
  CHECK(result.at("val_error") == Approx(expected).epsilon(1e-3));
  CHECK(result.at("best_epoch") > 5);

  nn::Sequential other(nn::Linear(4, 8), nn::Linear(8, 1));
  load_state(Model(other).state(), folder / "run/model.safetensors");
  CHECK(other->forward(unseen.inputs).equal(net->forward(unseen.inputs)));
  CHECK(Trainer(other, squared_error, {.lr = 0}, {}).fit(train).at("train_loss") < 0.01);
}

TEST_CASE("a model takes several inputs, gives several outputs, or is called by a function") {
  torch::manual_seed(0);
  const Tensor x = torch::randn({5, 3, 4});
  const Tensor y = torch::randn({5, 3, 2});
  nn::Bilinear bilinear(4, 2, 6);
  CHECK(Model(bilinear).forward({.inputs = x, .more_inputs = {y}}).equal(bilinear(x, y)));
  CHECK_CONTAINS(error_of([&] { Model(bilinear).forward(x); }), "called with 1 tensor");

  nn::LSTM lstm(nn::LSTMOptions(4, 7).batch_first(true));
  const Outputs outputs = Model(lstm).forward(Batch{x});
  const auto [sequence, last] = lstm(x);
  CHECK(outputs.equal(sequence));
  REQUIRE(outputs.more.size() == 2);
  CHECK(outputs.more[1].equal(std::get<1>(last)));

  const Model called(bilinear, [&](const Batch& batch) { return bilinear(batch.inputs, -y); });
  CHECK(called.forward(x).equal(bilinear(x, -y)));

  // The loss sees every output, and the targets that the model does not.
  TensorBatches batches = whole({.inputs = x, .more_targets = {torch::full({5, 7}, 0.5)}});
  const auto loss = [](const Outputs& all, const Batch& batch) {
    return torch::mse_loss(all.more[1][0], batch.more_targets[0]);
  };
  Trainer(lstm, loss, {.kind = OptimizerKind::adamw, .lr = 0.05}, {.epochs = 60}).fit(batches);
  CHECK((Model(lstm).forward(Batch{x}).more[1] - 0.5).abs().mean().item<double>() < 0.05);
}

TEST_CASE(
    "a stock model gets contiguous images, and one that is channels-last gets them as they come") {
  const int channels = GENERATE(1, 3);
  const Tensor images = torch::randn({2, 6, 6, channels}).permute({0, 3, 1, 2});
  nn::Sequential net(nn::Conv2d(channels, 4, 3), nn::Conv2d(4, 4, 3));
  Model model(net);
  model.to(torch::kCPU);
  CHECK(model.forward(images).is_contiguous());
  model.use_channels_last();
  CHECK(Model(net).forward(images).is_contiguous(torch::MemoryFormat::ChannelsLast));
  CHECK(Model(std::make_shared<FusedNet>()).uses_channels_last());
}

TEST_CASE("batches of tensors are shuffled by seed and epoch alone, and validation has them all") {
  const Tensor numbers = torch::arange(23);
  const Batch samples{.inputs = numbers, .more_inputs = {-numbers}};
  const auto order = [](BatchSource& batches, int64_t epoch, int64_t first = 0) {
    std::vector<Tensor> seen;
    batches.start(epoch, first);
    while (const std::optional<Batch> batch = batches.next()) {
      CHECK(batch->more_inputs[0].equal(-batch->inputs));
      seen.push_back(batch->inputs);
    }
    return torch::cat(seen);
  };
  TensorBatches train(samples, {.batch_size = 5}, Split::training, torch::kCPU);
  TensorBatches reseeded(samples, {.batch_size = 5, .seed = 1}, Split::training, torch::kCPU);
  TensorBatches val(samples, {.batch_size = 5}, Split::validation, torch::kCPU);
  const Tensor first = order(train, 0);
  CHECK(first.bincount().eq(1).sum().item<int>() == 20);
  CHECK_FALSE(order(train, 1).equal(first));
  CHECK_FALSE(order(reseeded, 0).equal(first));
  CHECK(order(train, 0, 2).equal(first.slice(0, 10)));
  CHECK(order(val, 3).equal(numbers));
  CHECK_CONTAINS(test::input_error_of([&] { whole({numbers, numbers.slice(0, 1)}); }), "[22]");
}

TEST_CASE("a torch::data dataset gives batches, with its transforms") {
  namespace data = torch::data;
  struct Squares : data::Dataset<Squares> {
    data::Example<> get(size_t index) override {
      const Tensor number = torch::full({1}, static_cast<double>(index));
      return {number, number.square()};
    }
    std::optional<size_t> size() const override { return 7; }
  };
  const auto negate = data::transforms::TensorLambda<>([](const Tensor& x) { return -x; });
  TensorBatches plain(Squares(), {.batch_size = 7}, Split::validation, torch::kCPU);
  TensorBatches mapped(Squares().map(negate).map(data::transforms::Stack<>()), {.batch_size = 7},
                       Split::validation, torch::kCPU);
  const Tensor numbers = torch::arange(7, torch::kFloat).unsqueeze(1);
  const Batch first = plain.next().value();
  const Batch second = mapped.next().value();
  CHECK(first.inputs.equal(numbers));
  CHECK(first.targets.equal(numbers.square()));
  CHECK(second.inputs.equal(-numbers));
  CHECK(second.targets.equal(numbers.square()));
}

TEST_CASE("mistakes in a user's options and loss are named") {
  const nn::Linear net(4, 1);
  TensorBatches batches = whole(sums(8));
  const auto train = [&](const Loss& loss, const OptimizerOptions& optimizer = {}) {
    return error_of([&] { Trainer(net, loss, optimizer, {}).fit(batches); });
  };
  CHECK_CONTAINS(train(squared_error, {.lr = -1}), "`optimizer.lr` cannot be -1");
  CHECK_CONTAINS(train([](const Tensor& out, const Batch&) { return out; }), "one number");
  CHECK_CONTAINS(train([](const Tensor& out, const Batch&) { return out.detach().sum(); }),
                 "does not depend on any parameter");
  CHECK_CONTAINS(error_of([&] { Optimizer(net, {.beta1 = 1}).step(); }), "`optimizer.beta1`");
}

namespace {

// The weight is a number on the host, which a CUDA graph would freeze.
void check_changing_loss(torch::Device device) {
  torch::manual_seed(0);
  const Batch samples = sums(16);
  nn::Linear net(4, 1);
  const auto twin = std::dynamic_pointer_cast<nn::LinearImpl>(net->clone());
  torch::optim::SGD sgd(twin->parameters(), 0.1);
  for (int epoch = 0; epoch < 4; ++epoch) {
    sgd.zero_grad();
    (0.5 * epoch * squared_error(twin->forward(samples.inputs), samples)).backward();
    sgd.step();
  }

  double weight = -1;
  std::vector<int64_t> steps;
  TensorBatches batches = whole(samples, device);
  Trainer trainer(
      net,
      [&](const Tensor& out, const Batch& batch) { return weight * squared_error(out, batch); },
      kPlainSgd, {.epochs = 99, .precision = Precision::fp32, .schedule = kConstant});
  trainer.on_epoch_begin([&](int64_t epoch) { weight = 0.5 * static_cast<double>(epoch); });
  trainer.on_step([&](int64_t step, const Tensor& loss) {
    steps.push_back(step);
    CHECK((loss.item<double>() == 0) == (step == 1));
    if (step == 4) trainer.stop_after_epoch();
  });
  trainer.fit(batches);
  CHECK(steps == std::vector<int64_t>{1, 2, 3, 4});
  CHECK(net->weight.cpu().allclose(twin->weight, 1e-4, 1e-5));
}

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

TEST_CASE("a loss whose weight changes each epoch trains as a plain loop does") {
  check_changing_loss(torch::kCPU);
}

TEST_CASE("a loss whose weight changes each epoch trains right on a GPU by default", "[gpu]") {
  SKIP_UNLESS(torch::cuda::is_available(), "no GPU");
  check_changing_loss(torch::kCUDA);

  // The first epoch's weight is 0, so a graph would learn nothing.
  const test::TempDir folder;
  const Summary summary =
      Experiment(Config::load(table_config(folder), {"train.precision=fp32"})).run();
  CHECK(summary.metrics.at("val_loss") < 0.5);
  CHECK_CONTAINS(text_of(folder / "run/config.yaml"), "cuda_graph: false");
}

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
  CHECK_CONTAINS(text_of(folder / "run/train.log"), "epoch 1/");
  at::globalContext().setFloat32MatmulPrecision("highest");
  torch::set_num_threads(threads);
}

TEST_CASE("registered tensors, a model and a changing loss train, resume and evaluate from YAML") {
  const test::TempDir folder;
  const std::string file = table_config(folder);
  const std::string run = folder / "run";
  const Summary unbroken =
      Experiment(Config::load(file, {"device=cpu", "run.dir=" + run + "2"})).run();
  CHECK(unbroken.train_samples == 90);
  CHECK(unbroken.val_samples == 10);
  CHECK(unbroken.metrics.at("val_loss") < 0.5);

  CHECK(run_main(folder, {"--config", file, "device=cpu", "train.max_steps=22"}).first == 0);
  CHECK(run_main(folder, {"--config", file, "device=cpu", "--resume"}).first == 0);
  CHECK((text_of(run + "/model.safetensors") == text_of(run + "2/model.safetensors")));

  const std::string measured = run_main(folder, {"eval", run, "--json", "device=cpu"}).second;
  CHECK(std::stod(measured.substr(measured.rfind(':') + 1)) ==
        Approx(unbroken.metrics.at("val_loss")));
  const auto [code, said] = run_main(folder, {"predict", run, file, "--out", folder / "out"});
  CHECK(code == 2);
  CHECK_CONTAINS(said, "`predict` is for models that classify or segment images");

  std::string foreign = text_of(run + "/config.yaml");
  folder.write("run/config.yaml", foreign.replace(foreign.find("regressor"), 9, "elsewhere"));
  CHECK_CONTAINS(run_main(folder, {"eval", run}).second,
                 "needs model.name=elsewhere, which this program lacks");
}

TEST_CASE("registered tensors serve the built-in task, and what does not fit them is refused") {
  const test::TempDir folder;
  const auto train = [&](std::vector<std::string> overrides, const std::string& last) {
    overrides.push_back(last);
    return Experiment(Config::load(table_config(folder), overrides)).run();
  };
  const std::vector<std::string> classify{"task=classification",    "model.name=classifier",
                                          "loss.name=auto",         "optimizer.lr=0.2",
                                          "data.options.rows=1000", "loss.balance=true"};
  const auto refusal = [&](const std::vector<std::string>& overrides, const std::string& last) {
    return test::input_error_of([&] { train(overrides, last); });
  };
  CHECK_CONTAINS(refusal(classify, "data.options.classes=false"), "are not int64 classes");
  CHECK_CONTAINS(refusal({}, "augment.flip=0.5"), "`augment.flip` is for images");
  CHECK_CONTAINS(refusal({}, "data.options.rows=0"), "in the dataset `table`");
  CHECK_CONTAINS(refusal({}, "loss.name=auto"), "must name a registered loss");
  CHECK_CONTAINS(refusal({}, "loss.options.slop=2"), "did you mean `loss.options.slope`");
  CHECK_CONTAINS(error_of([] { register_loss("Ramp", [](const ModelShape&) { return Task{}; }); }),
                 "already registered");

  const Summary summary = train(classify, "data.options.classes=true");
  CHECK(summary.classes.size() == 4);
  CHECK(summary.metrics.at("val_accuracy") > 0.9);
}
