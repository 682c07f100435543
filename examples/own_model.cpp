// A model and a loss of your own, under Ferry's trainer.
//
//   example_own_model [DATA [RUN_FOLDER]]
//
// Without DATA it learns the bundled digits. With RUN_FOLDER it can be stopped and started again.
#include <torch/torch.h>

#include <iostream>

#include <ferry/ferry.h>

namespace nn = torch::nn;

namespace {

// Nothing in it knows about Ferry.
struct Net : nn::Module {
  Net(int channels, int classes)
      : conv1(register_module("conv1", nn::Conv2d(channels, 8, 5))),
        conv2(register_module("conv2", nn::Conv2d(8, 16, 5))),
        fc(register_module("fc", nn::Linear(16 * 4 * 4, classes))) {}

  torch::Tensor forward(torch::Tensor x) {
    x = torch::max_pool2d(conv1(x), 2).relu();
    x = torch::max_pool2d(conv2(x), 2).relu();
    return fc(x.view({x.size(0), -1}));
  }

  nn::Conv2d conv1, conv2;
  nn::Linear fc;
};

torch::Tensor focal_loss(const torch::Tensor& scores, const torch::Tensor& targets, double gamma) {
  const torch::Tensor log_chance =
      scores.log_softmax(1, torch::kFloat).gather(1, targets.view({-1, 1}));
  return -((1 - log_chance.exp()).pow(gamma) * log_chance).mean();
}

}  // namespace

int main(int argc, char** argv) {
  return ferry::run_program([&] {
    ferry::stop_on_signals();
    const torch::Device device = torch::cuda::is_available() ? torch::kCUDA : torch::kCPU;
    const ferry::Source data = ferry::open_source({.root = argc > 1 ? argv[1] : ""});
    ferry::LoaderOptions options{.batch_size = 64, .image_size = 28};
    ferry::fit_to_data(options, *data.train, data.val.get());
    ferry::Loader train(data.train, options, ferry::Split::training, device);
    ferry::Loader val(data.val, options, ferry::Split::validation, device);

    torch::manual_seed(0);
    const auto net = std::make_shared<Net>(*options.channels, data.classes.size());

    // Ferry's accuracy, with a loss that turns to the hard samples as the epochs pass.
    double gamma = 0;
    ferry::Task task = ferry::classification();
    task.loss = [&](const torch::Tensor& scores, const ferry::Batch& batch) {
      return focal_loss(scores, batch.targets, gamma);
    };

    ferry::Trainer trainer(net, task, {.kind = ferry::OptimizerKind::adamw, .lr = 0.01},
                           {.epochs = 3, .run_dir = argc > 2 ? argv[2] : "", .resume = argc > 2});
    trainer.on_epoch_begin([&](int64_t epoch) { gamma = static_cast<double>(epoch); });
    const ferry::Metrics result = trainer.fit(train, val);
    std::cout << "accuracy " << result.at("val_accuracy") << '\n';
    return 0;
  });
}
