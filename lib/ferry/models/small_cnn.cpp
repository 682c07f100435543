#include <algorithm>
#include <vector>

#include <ferry/models/detail/builtin.h>
#include <ferry/models/layers.h>

namespace ferry {
namespace {

// Halves the image until it is at most 4 x 4, then classifies what is left. On 28 x 28 digits
// that is four convolutions and 3.8 million multiply-adds.
class SmallCnn : public torch::nn::Module {
 public:
  explicit SmallCnn(const ModelShape& shape) {
    int64_t channels = shape.channels;
    int64_t height = shape.height;
    int64_t width = shape.width;
    const auto add = [&](int64_t out, int64_t kernel, int64_t stride) {
      const std::string number = std::to_string(layers_.size() + 1);
      layers_.emplace_back(
          *this, "conv" + number, "bn" + number,
          ConvOptions{.in = channels, .out = out, .kernel = kernel, .stride = stride});
      channels = out;
      height = (height + stride - 1) / stride;
      width = (width + stride - 1) / stride;
    };
    add(32, 5, 2);
    add(32, 3, 1);
    while (std::max(height, width) > 4) add(std::min<int64_t>(channels + 32, 128), 3, 2);
    classifier_ =
        register_module("fc", std::make_shared<Linear>(channels * height * width, shape.classes));
  }

  at::Tensor forward(at::Tensor features) const {
    for (const ConvNorm& layer : layers_) {
      features = layer(features, {.activation = Activation::relu}).main;
    }
    features = note_feature_map(features, 1, features.size(2), features.size(3));
    // In memory order, so that flattening copies nothing.
    return classifier_->forward(features.permute({0, 2, 3, 1}).flatten(1));
  }

 private:
  std::vector<ConvNorm> layers_;
  std::shared_ptr<Linear> classifier_;
};

}  // namespace

void add_small_cnn(ModelTable& models) {
  models["small_cnn"] = {ModelKind::classification, make_from_shape<SmallCnn>};
}

}  // namespace ferry
