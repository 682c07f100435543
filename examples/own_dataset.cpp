// A `train` of your own, whose configs can name your dataset, model and loss.
//
//   example_own_dataset --config own_dataset.yaml [key=value ...] [--resume]
//   example_own_dataset eval RUN
#include <torch/torch.h>

#include <cmath>
#include <numbers>
#include <random>

#include <ferry/ferry.h>

namespace nn = torch::nn;

namespace {

struct StripeOptions {
  int count = 1000;
  int directions = 4;
  double noise = 20;
};

void declare(ferry::Keys& keys, StripeOptions& options) {
  keys.add("count", options.count, ferry::Range::at_least(1));
  keys.add("directions", options.directions, ferry::Range::between(2, 16));
  keys.add("noise", options.noise, ferry::Range::between(0, 255));
}

// Noisy stripes, labelled by their direction. Ferry caches, augments and batches them.
class Stripes : public ferry::Dataset {
 public:
  explicit Stripes(const StripeOptions& options) : options_(options) {}

  size_t size() const override { return options_.count; }
  int64_t label(size_t index) const override {
    return static_cast<int>(index) % options_.directions;
  }

  // A JPEG's or a PNG's bytes would do as well, without `raw`.
  void read(size_t index, ferry::Record& record) const override {
    constexpr int kSide = 16;
    std::mt19937 random(index);
    std::uniform_real_distribution<double> chance(-1, 1);
    const double angle = std::numbers::pi * static_cast<double>(label(index)) / options_.directions;
    const double phase = std::numbers::pi * chance(random);
    record.raw = {.height = kSide, .width = kSide, .channels = 1};
    record.bytes.clear();
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const double wave = std::sin(x * std::cos(angle) + y * std::sin(angle) + phase);
        record.bytes.push_back(
            std::clamp(128 + 40 * wave + options_.noise * chance(random), 0., 255.));
      }
    }
  }

 private:
  StripeOptions options_;
};

struct NetOptions {
  int width = 8;
};

void declare(ferry::Keys& keys, NetOptions& options) {
  keys.add("width", options.width, ferry::Range::at_least(1));
}

}  // namespace

int main(int argc, char** argv) {
  ferry::register_dataset<StripeOptions>(
      "stripes", [](const StripeOptions& options, const ferry::SourceOptions&) {
        return ferry::Source{.train = std::make_shared<Stripes>(options)};
      });

  ferry::register_model<NetOptions>("one_layer", ferry::ModelKind::classification,
                                    [](const NetOptions& options, const ferry::ModelShape& shape) {
                                      return nn::Sequential(
                                          nn::Conv2d(shape.channels, options.width, 5), nn::ReLU(),
                                          nn::AdaptiveAvgPool2d(1), nn::Flatten(),
                                          nn::Linear(options.width, shape.classes));
                                    });

  ferry::register_loss("hinge", [](const ferry::ModelShape&) {
    return ferry::Task{.loss = [](const torch::Tensor& scores, const ferry::Batch& batch) {
      return torch::multi_margin_loss(scores, batch.targets);
    }};
  });

  return ferry::train_main(argc, argv);
}
