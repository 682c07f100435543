// The trainer on a user's own modules, datasets and losses.
#include "commands/library.h"

using namespace ferry;
using namespace ferry::test;
namespace nn = torch::nn;
using torch::Tensor;

namespace {

const OptimizerOptions kPlainSgd{.lr = 0.1, .weight_decay = 0, .momentum = 0};
const ScheduleOptions kConstant{.kind = ScheduleKind::constant};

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

TEST_CASE("a loss whose weight changes each epoch trains as a plain loop does") {
  check_changing_loss(torch::kCPU);
}

TEST_CASE("a loss whose weight changes each epoch trains right on a GPU by default", "[gpu]") {
  SKIP_UNLESS(torch::cuda::is_available(), "no GPU");
  check_changing_loss(torch::kCUDA);
}
