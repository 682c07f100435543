// `rank_program check NAME,... PROCESSES` runs checks on every rank. Otherwise it is
// `train`, with the model `plain64`: float64 and no BatchNorm, so that ranks can match one process.
#include <ATen/Context.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <torch/nn/module.h>

#include <ferry/base/text.h>
#include <ferry/dist/ranks.h>
#include <ferry/ferry.h>
#include <ferry/tensor/math_modes.h>
#include <ferry/train/step.h>

using namespace ferry;

namespace {

template <class... Details>
void expect(bool holds, const Details&... details) {
  if (!holds) throw Error(c10::str("check failed: ", details...));
}

double distance(const at::Tensor& one, const at::Tensor& other) {
  return one.to(at::kDouble).sub(other).abs().max().item<double>();
}

void expect_same_state(const Model& one, const Model& other, double tolerance) {
  const NamedTensors expected = other.state();
  for (size_t at = 0; const auto& [name, tensor] : one.state()) {
    const double difference = distance(tensor, expected[at++].second);
    expect(difference <= tolerance, name, " differs by ", difference);
  }
}

at::Tensor random_values(at::IntArrayRef shape) { return at::randn(shape, at::kDouble).mul(0.1); }

struct PlainOptions {
  double dropout = 0;
};

void declare(Keys& keys, PlainOptions& options) { keys.add("dropout", options.dropout); }

struct Plain : torch::nn::Module {
  Plain(const PlainOptions& options, const ModelShape& shape)
      : dropout(options.dropout),
        filters(register_parameter("filters", random_values({8, shape.channels, 4, 4}))),
        weight(register_parameter(
            "weight", random_values({shape.classes, 8 * (shape.height / 4) * (shape.width / 4)}))) {
  }

  at::Tensor forward(const at::Tensor& images) {
    const at::Tensor features = at::conv2d(images.to(at::kDouble), filters, {}, 4).tanh();
    return at::linear(at::dropout(features.flatten(1), dropout, is_training()), weight);
  }

  double dropout;
  at::Tensor filters;
  at::Tensor weight;
};

// With a parameter of each kind that a backward pass may leave out.
struct Awkward : torch::nn::Module {
  at::Tensor forward(const at::Tensor& inputs) {
    at::Tensor hidden = at::linear(inputs.add(shift), first).tanh();
    if (takes_detour) hidden = hidden.mul(detour);
    return at::linear(at::linear(at::linear(hidden, frozen), tied).tanh(), tied);
  }

  bool takes_detour = false;
  at::Tensor tied = register_parameter("tied", random_values({8, 8}));
  at::Tensor unused = register_parameter("unused", random_values({8}));
  at::Tensor shift = register_parameter("shift", random_values({8}));
  at::Tensor frozen = register_parameter("frozen", random_values({8, 8}), false);
  at::Tensor first = register_parameter("first", random_values({8, 8}).t());
  at::Tensor detour = register_parameter("detour", random_values({8}));
  at::Tensor counter = register_buffer("counter", at::randint(1000, {3}, at::kLong));
};

std::shared_ptr<Awkward> awkward(uint64_t seed, at::Device device) {
  at::manual_seed(seed);
  auto net = std::make_shared<Awkward>();
  Model(net).to(device, at::kDouble);
  return net;
}

void check_gradients(const Group& group) {
  const auto net = awkward(group.rank(), group.device());
  const auto alone = awkward(0, group.device());
  DataParallel parallel(group, Model(net).parameters(), Model(net).buffers(), /*bucket_bytes=*/256);
  expect_same_state(net, alone, 0);
  int64_t started_at_last_gradient = 0;
  net->shift.register_hook(
      [&](const at::Tensor&) { started_at_last_gradient = ranks_of(group).collectives_started(); });

  for (int step = 0; step < 6; ++step) {
    // Two batches for each rank. Only the last rank takes the detour, and only in some steps.
    const at::Tensor inputs = random_values({group.size(), 2, 5, 8}).to(group.device());
    const auto loss = [&](Awkward& model, int rank, int batch) {
      model.takes_detour = rank == group.size() - 1 && batch == step % 3;
      return model.forward(inputs[rank][batch]).square().mean();
    };
    for (const auto& model : {net, alone}) {
      model->frozen.set_requires_grad(step >= 4);
      // As torch::optim clears them, in both of its ways.
      for (at::Tensor& parameter : model->parameters()) {
        if (parameter.grad().defined()) parameter.mutable_grad().detach_().zero_();
        if (step != 3) parameter.mutable_grad().reset();
      }
    }
    net->counter.add_(group.rank() + 1);
    alone->counter.add_(1);
    const int64_t started_before = ranks_of(group).collectives_started();
    loss(*net, group.rank(), 0).backward();
    parallel.backward(loss(*net, group.rank(), 1));
    for (int at = 0; at < 2 * group.size(); ++at) {
      loss(*alone, at / 2, at % 2).div(group.size()).backward();
    }

    expect_same_state(net, alone, 0);
    for (const auto& entry : net->named_parameters()) {
      const at::Tensor expected = alone->named_parameters()[entry.key()].grad();
      const at::Tensor& gradient = entry.value().grad();
      expect(gradient.defined() == expected.defined() &&
                 (!expected.defined() || distance(gradient, expected) < 1e-15),
             "the gradient of ", entry.key(), " in step ", step);
    }
    // One is for the buffers. Steps 0 and 4 plan the buckets.
    expect(step % 4 == 0 || started_at_last_gradient - started_before > 1,
           "no bucket left during the backward pass of step ", step);
  }
}

void check_overflow(const Group& group) {
  const at::Tensor weight = at::full({4}, 1.0F, group.device()).requires_grad_();
  DataParallel parallel(group, {{"weight", weight}});
  Optimizer optimizer({{"weight", weight}}, {.lr = 1, .weight_decay = 0, .momentum = 0});
  GradScaler scaler(group.device(), {.init_scale = 1024});
  for (const bool overflows : {false, true, false}) {
    const double slope = overflows && group.rank() == group.size() - 1 ? 1e38 : 0.25;
    optimizer.zero_grad();
    parallel.backward(scaler.scale(weight.mul(slope).sum()));
    scaler.step(optimizer);
    scaler.update();
  }
  expect(scaler.get_scale() == 512, "the scale is ", scaler.get_scale());
  expect(weight.sub(0.5).abs().max().item<double>() < 1e-6, "the weight is ", weight);
}

// Knows nothing of ranks.
class PlainSource : public BatchSource {
 public:
  PlainSource(const Batch& samples, Split split, at::Device device)
      : inner_(samples, {.batch_size = 4}, split, device) {}

  at::Device device() const override { return inner_.device(); }
  int64_t batches_per_epoch() const override { return inner_.batches_per_epoch(); }
  void start(int64_t epoch, int64_t first_batch) override { inner_.start(epoch, first_batch); }
  std::optional<Batch> next() override { return inner_.next(); }

 private:
  TensorBatches inner_;
};

// Its figures tell whether each sample came exactly once.
class Census : public Metric {
 public:
  explicit Census(bool merges) : merges_(merges) {}

  void reset() override { seen_.clear(); }
  void update(const Outputs& /*outputs*/, const Batch& batch) override {
    seen_.push_back(batch.more_targets.at(0));
  }
  std::optional<std::vector<at::Tensor>> state() const override {
    return merges_ ? std::optional(seen_) : std::nullopt;
  }
  void merge(const std::vector<at::Tensor>& state) override {
    seen_.insert(seen_.end(), state.begin(), state.end());
  }
  Metrics compute() const override {
    double bits = 0;
    for (const at::Tensor& numbers : seen_)
      bits += numbers.cpu().to(at::kDouble).exp2().sum().item<double>();
    return {{"bits", bits}};
  }
  std::string score_name() const override { return "bits"; }

 private:
  bool merges_;
  std::vector<at::Tensor> seen_;
};

void check_trainer(const Group& group) {
  at::manual_seed(7);
  const Batch samples{random_values({50, 8}), at::randint(8, {50}, at::kLong)};
  // With 5 samples, some rank of three has no validation batch.
  for (const auto& [merges, val_size] : {std::pair(true, 23), {true, 5}, {false, 23}}) {
    const Batch val{.inputs = samples.inputs.slice(0, 0, val_size),
                    .targets = samples.targets.slice(0, 0, val_size),
                    .more_targets = {at::arange(val_size)}};
    const auto fit = [&, merges = merges](const Model& model, const Group& with, int accumulate) {
      Trainer trainer(model, {classification().loss, std::make_shared<Census>(merges)},
                      {.clip_norm = 0.01, .ema = 0.9},
                      {.epochs = 5, .accumulate = accumulate, .precision = Precision::fp32});
      trainer.set_group(with);
      trainer.on_epoch_end([&](const Metrics& metrics) {
        if (with.rank() == with.size() - 1 && metrics.at("epoch") == 3) trainer.stop_after_epoch();
      });
      PlainSource train(samples, Split::training, group.device());
      PlainSource plain_val(val, Split::validation, group.device());
      TensorBatches sharing_val(val, {.batch_size = 4}, Split::validation, group.device());
      Metrics result = merges ? trainer.fit(train, plain_val) : trainer.fit(train, sharing_val);
      return result;
    };
    const auto net = awkward(group.rank(), at::kCPU);
    const auto alone = awkward(0, at::kCPU);
    const Metrics together = fit(net, group, 2);
    const Metrics expected = fit(alone, Group(), 2 * group.size());
    expect_same_state(net, alone, 1e-14);
    expect(together.at("val_bits") == std::exp2(val_size) - 1,
           "samples: ", together.at("val_bits"));
    for (const char* name : {"epoch", "step", "train_loss", "val_loss"}) {
      expect(std::abs(together.at(name) - expected.at(name)) < 1e-13, name, " is ",
             together.at(name), " and not ", expected.at(name));
    }
  }
}

// Must end in an error, and not wait for ever.
void check_departure(const Group& group) {
  group.barrier();
  if (group.rank() != 1) group.barrier();
}

// For one rank, whose mean changes no bit.
void check_graph(const Group& group) {
  const at::Device device = group.device();
  Ranks& ranks = ranks_of(group);
  expect(ranks.use_device(device), "NCCL is not in use");
  const MathModes modes({.deterministic = true, .tune_cudnn = false});
  const ComputeStream stream(device);
  const Batches batches{
      {at::randn({16, 3, 64, 64}, device).contiguous(at::MemoryFormat::ChannelsLast),
       at::randint(10, {16}, at::TensorOptions(device).dtype(at::kLong))}};
  const auto train = [&](const Group& with) {
    at::manual_seed(0);
    const Model model = make_model({.stem = Stem::standard}, {.classes = 10});
    model.to(device);
    int64_t before = 0;
    int64_t during_backward = 0;
    for (const auto& [name, weight] : model.parameters()) {
      if (name != "bn1.weight") continue;
      weight.register_hook(
          [&](const at::Tensor&) { during_backward = ranks.collectives_started() - before; });
    }
    const Loss loss = [&, inner = classification().loss](const Outputs& scores,
                                                         const Batch& batch) {
      before = ranks.collectives_started();
      return inner(scores, batch);
    };
    TrainStep step(model, loss, {.lr = 0.01}, {device, Precision::bf16, true, with});
    step.prepare(batches);
    const int64_t captured = ranks.collectives_started() - before;
    const auto first = step.run(batches, 0.01).item<double>();
    for (int count = 0; count < 8; ++count) step.run(batches, 0.01);
    expect(ranks.collectives_started() - before == captured, "a replay called c10d");
    if (ranks_of(with).connected()) {
      std::printf("captured %ld collectives, %ld of them before the first layer's gradient\n",
                  captured, during_backward);
      // Two are for the buffers.
      expect(during_backward > 2, "no bucket left during the backward pass");
    }
    step.run(batches, 0.01, /*eagerly=*/true);
    const auto last = step.run(batches, 0.01).item<double>();
    expect(last < first, "the loss went from ", first, " to ", last);
    return model;
  };
  const Model model = train(group);
  expect_same_state(model, train(Group()), 0);
}

int run_checks(const std::string& names, int processes) {
  const std::map<std::string, void (*)(const Group&)> checks{{"gradients", check_gradients},
                                                             {"overflow", check_overflow},
                                                             {"trainer", check_trainer},
                                                             {"departure", check_departure},
                                                             {"graph", check_graph}};
  const Group group = Group::launch(processes);
  for (const std::string_view name : split(names, ',')) {
    checks.at(std::string(name))(group);
    std::printf("rank %d passed %s\n", group.rank(), std::string(name).c_str());
    std::fflush(stdout);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc == 4 && std::string_view(argv[1]) == "check") {
    return run_program([&] { return run_checks(argv[2], std::stoi(argv[3])); });
  }
  register_model<PlainOptions>("plain64", ModelKind::classification,
                               [](const PlainOptions& options, const ModelShape& shape) {
                                 return std::make_shared<Plain>(options, shape);
                               });
  return train_main(argc, argv);
}
