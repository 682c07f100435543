// A training loop of your own with a stock optimizer. From Ferry it takes the loader, the fused
// layers, autocast and the GradScaler.
//
//   example_own_loop [DATA]
//
// Without DATA it learns the bundled digits.
#include <torch/torch.h>

#include <iostream>

#include <ferry/ferry.h>

namespace {

struct Net : torch::nn::Module {
  Net(int channels, int classes)
      : stem(*this, "conv1", "bn1", {.in = channels, .out = 16, .kernel = 5, .stride = 2}),
        block(*this, "conv2", "bn2", {.in = 16, .out = 16}),
        fc(register_module("fc", torch::nn::Linear(16 * 7 * 7, classes))) {}

  torch::Tensor forward(const torch::Tensor& images) {
    const auto relu = ferry::Activation::relu;
    ferry::Features x = stem(images, {.activation = relu, .max_pool = true});
    x = block(x.main, {.residual = x.skip, .activation = relu});
    return fc(x.main.flatten(1));
  }

  ferry::ConvNorm stem, block;
  torch::nn::Linear fc;
};

}  // namespace

int main(int argc, char** argv) {
  return ferry::run_program([&] {
    const torch::Device device = torch::cuda::is_available() ? torch::kCUDA : torch::kCPU;
    const auto dtype =
        ferry::dtype_of(ferry::resolve_precision(ferry::Precision::automatic, device));
    const ferry::Source data = ferry::open_source({.root = argc > 1 ? argv[1] : ""});
    ferry::LoaderOptions options{.batch_size = 64, .image_size = 28};
    ferry::fit_to_data(options, *data.train, data.val.get());
    ferry::Loader train(data.train, options, ferry::Split::training, device, dtype);
    ferry::Loader val(data.val, options, ferry::Split::validation, device, dtype);

    torch::manual_seed(0);
    Net net(*options.channels, static_cast<int>(data.classes.size()));
    net.to(device);
    torch::optim::Adam adam(net.parameters(), 0.005);
    torch::optim::StepLR schedule(adam, 1, 0.4);
    ferry::GradScaler scaler(device, {.enabled = dtype == torch::kHalf});

    for (int epoch = 0; epoch < 3; ++epoch) {
      for (const ferry::Batch& batch : train.epoch(epoch)) {
        adam.zero_grad();
        torch::Tensor loss;
        {
          const ferry::Autocast autocast(device.type(), dtype);
          loss = torch::cross_entropy_loss(net.forward(batch.inputs), batch.targets);
        }
        scaler.scale(loss).backward();
        scaler.step(adam);  // Skipped if a gradient overflowed.
        scaler.update();
      }
      schedule.step();
    }

    net.eval();
    const torch::NoGradGuard no_grad;
    const ferry::Autocast autocast(device.type(), dtype);
    double right = 0;
    for (const ferry::Batch& batch : val.epoch(0)) {
      right += net.forward(batch.inputs).argmax(1).eq(batch.targets).sum().item<double>();
    }
    std::cout << "accuracy " << right / static_cast<double>(data.val->size()) << '\n';
    return 0;
  });
}
