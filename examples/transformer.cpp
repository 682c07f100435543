// No images: an encoder-decoder Transformer learns to write a row of digits backwards.
//
//   example_transformer
#include <torch/torch.h>

#include <iostream>

#include <ferry/ferry.h>

namespace nn = torch::nn;

namespace {

constexpr int kDigits = 10;
constexpr int kStart = kDigits;
constexpr int kLength = 8;
constexpr int kWidth = 32;

struct Reverser : nn::Module {
  // Both are batch x length. Returns batch x digits x length scores for each next digit.
  torch::Tensor forward(const torch::Tensor& source, const torch::Tensor& written) {
    // It hides later digits with -inf. libtorch's C++ attention would add a bool mask as 0 and 1.
    const torch::Tensor future =
        nn::TransformerImpl::generate_square_subsequent_mask(written.size(1)).to(written.device());
    return out(core->forward(embed(source), embed(written), {}, future)).permute({1, 2, 0});
  }

  // nn::Transformer wants the batch second.
  torch::Tensor embed(const torch::Tensor& row) {
    return (tokens(row) + places.narrow(0, 0, row.size(1))).transpose(0, 1);
  }

  nn::Embedding tokens = register_module("tokens", nn::Embedding(kDigits + 1, kWidth));
  torch::Tensor places = register_parameter("places", torch::randn({kLength, kWidth}));
  nn::Transformer core = register_module(
      "core",
      nn::Transformer(nn::TransformerOptions(kWidth, 4, 1, 1).dim_feedforward(64).dropout(0)));
  nn::Linear out = register_module("out", nn::Linear(kWidth, kDigits));
};

// The decoder's input is the answer, one place late.
ferry::Batch make_samples(int count) {
  const torch::Tensor source = torch::randint(kDigits, {count, kLength}, torch::kLong);
  const torch::Tensor answer = source.flip(1);
  const torch::Tensor written = torch::constant_pad_nd(answer, {1, -1}, kStart);
  return {.inputs = source, .targets = answer, .more_inputs = {written}};
}

// With no help from the answer: each digit follows from the model's own earlier ones.
torch::Tensor write(Reverser& net, const torch::Tensor& source) {
  const torch::NoGradGuard no_grad;
  net.eval();
  torch::Tensor written = source.new_full({source.size(0), 1}, kStart);
  for (int place = 0; place < kLength; ++place) {
    written = torch::cat({written, net.forward(source, written).select(2, -1).argmax(1, true)}, 1);
  }
  return written.narrow(1, 1, kLength);
}

}  // namespace

int main() {
  return ferry::run_program([] {
    const torch::Device device = torch::cuda::is_available() ? torch::kCUDA : torch::kCPU;
    torch::manual_seed(0);
    ferry::TensorBatches train(make_samples(6400), {.batch_size = 64}, ferry::Split::training,
                               device);
    ferry::TensorBatches val(make_samples(500), {.batch_size = 250}, ferry::Split::validation,
                             device);
    const auto net = std::make_shared<Reverser>();

    const ferry::Task task{
        .loss =
            [](const torch::Tensor& scores, const ferry::Batch& batch) {
              return torch::cross_entropy_loss(scores, batch.targets);
            },
        .metric = ferry::mean_metric("digit_accuracy", ferry::Better::higher,
                                     [](const torch::Tensor& scores, const ferry::Batch& batch) {
                                       return scores.argmax(1).eq(batch.targets);
                                     })};
    ferry::Trainer(net, task, {.kind = ferry::OptimizerKind::adamw, .lr = 0.005, .clip_norm = 1},
                   {.epochs = 3, .schedule = {.warmup_epochs = 0.3}})
        .fit(train, val);

    const ferry::Batch unseen = make_samples(1000);
    const torch::Tensor right =
        write(*net, unseen.inputs.to(device)).cpu().eq(unseen.targets).all(1);
    std::cout << "whole rows right " << right.mean(torch::kDouble).item<double>() << '\n';
    return 0;
  });
}
