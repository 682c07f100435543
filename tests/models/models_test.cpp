#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>

#include <cmath>

#include <ferry/base/error.h>
#include <ferry/models/detail/token_parts.h>
#include <ferry/models/entry.h>
#include <ferry/models/layout.h>
#include <ferry/models/registry.h>
#include <ferry/ops/fused.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/state.h>

#include "support/python.h"

namespace ferry {
namespace {

double relative_error(const at::Tensor& actual, const at::Tensor& expected) {
  const at::Tensor exact = expected.to(at::kCPU, at::kDouble);
  return actual.to(at::kCPU, at::kDouble).sub(exact).norm().div(exact.norm()).item<double>();
}

at::Tensor random_images(int64_t count, const ModelShape& shape) {
  return at::randn({count, shape.channels, shape.height, shape.width})
      .contiguous(at::MemoryFormat::ChannelsLast);
}

// The scores and, in training, all gradients.
struct Pass {
  at::Tensor scores;
  std::vector<at::Tensor> gradients;
};

Pass run_pass(const Model& model, const at::Tensor& images, bool training) {
  const c10::AutoGradMode mode(training);
  model.set_training(training);
  at::Tensor scores;
  {
    const Autocast autocast(images.device().type(), images.scalar_type());
    scores = model.forward(images);
  }
  Pass pass{scores.detach()};
  if (!training) return pass;
  for (const auto& [name, weight] : model.parameters()) weight.mutable_grad().reset();
  scores.to(at::kFloat).square().mean().mul(64).backward();
  for (const auto& [name, weight] : model.parameters()) pass.gradients.push_back(weight.grad());
  return pass;
}

// They start so near zero that no block would count.
void open_layer_scales(const Model& model) {
  for (const auto& [name, weight] : model.parameters()) {
    if (name.ends_with("gamma")) weight.detach().uniform_(0.2, 1);
  }
}

double gradient_error(const Pass& actual, const Pass& expected) {
  double squares = 0;
  double scale = 0;
  for (size_t index = 0; index < actual.gradients.size(); ++index) {
    squares += actual.gradients[index].sub(expected.gradients[index]).square().sum().item<double>();
    scale += expected.gradients[index].square().sum().item<double>();
  }
  return std::sqrt(squares / scale);
}

}  // namespace

TEST_CASE("weights go to torchvision or timm and back, and compute the same") {
  SKIP_WITHOUT_PYTHON();
  const bool of_timm = GENERATE(false, true);
  std::vector<std::string> names{
      "resnet18",        "resnet34",        "resnet50", "efficientnet_b0",   "efficientnet_b1",
      "efficientnet_b2", "efficientnet_b3", "unet",     "deeplabv3_resnet50"};
  if (of_timm) {
    names = {"convnext_tiny",
             "vit_tiny_patch16_224",
             "vit_small_patch14_dinov2",
             "vit_small_patch14_reg4_dinov2",
             "mobilenetv3_large_100",
             "mobilenetv3_small_100"};
  }
  const ModelShape shape{.classes = 37, .height = 45, .width = 38};
  const test::TempDir folder;
  // In float64 each group of a convolution is its own tiny job, which threads only slow down.
  at::set_num_threads(1);
  std::vector<Model> models;
  at::manual_seed(1);
  for (const std::string& name : names) {
    ModelOptions options{.name = name, .stem = Stem::standard};
    if (of_timm) options.drop_path = 0;
    models.push_back(make_model(options, shape));
    write_safetensors(folder / (name + ".safetensors"), {snapshot(models.back().state())});
  }
  std::vector<std::string> words{"tests/models/pytorch_reference.py", folder.path().string()};
  words.insert(words.end(), names.begin(), names.end());
  REQUIRE(test::run_python(words));

  for (size_t index = 0; index < names.size(); ++index) {
    INFO(names[index]);
    const Model& model = models[index];
    const RawTensors saved =
        read_safetensors(folder / (names[index] + ".reference.safetensors")).tensors;
    REQUIRE(under_prefix(saved, "before.").size() == model.state().size());
    restore(model.state(), saved, "before.");
    model.to(at::kCPU, at::kDouble);
    const at::Tensor images = tensor_of(saved.at("images"));

    // Dropout and stochastic depth draw what torchvision's do.
    at::manual_seed(3);
    const at::Tensor scores = model.forward(images);
    CHECK(relative_error(scores, tensor_of(saved.at("training"))) < 1e-9);
    scores.square().sum().backward();
    for (const auto& [key, weight] : model.parameters()) {
      INFO(key);
      const auto expected = tensor_of(saved.at("gradient_norm." + key)).item<double>();
      REQUIRE(weight.grad().norm().item<double>() == Approx(expected).epsilon(1e-7).margin(1e-7));
    }
    CHECK(relative_error(run_pass(model, images, false).scores, tensor_of(saved.at("inference"))) <
          1e-9);
  }
}

TEST_CASE("every model takes odd sizes and channel counts, and trains all its weights") {
  const ModelShape shape{.channels = 5, .classes = 3, .height = 37, .width = 33};
  for (const std::string& name : model_names()) {
    INFO(name);
    const Model model = make_model({.name = name, .stem = Stem::standard}, shape);
    model.to(at::kCPU);
    const Pass pass = run_pass(model, random_images(2, shape), true);
    const bool segments = model_kind(name) == ModelKind::segmentation;
    CHECK(pass.scores.sizes().vec() ==
          (segments ? std::vector<int64_t>{2, 3, 37, 33} : std::vector<int64_t>{2, 3}));
    for (const at::Tensor& gradient : pass.gradients) {
      REQUIRE((gradient.defined() && gradient.isfinite().all().item<bool>()));
    }
  }
}

TEST_CASE("BERT is not listed with the image models, and says so when it is given images") {
  CHECK(std::ranges::count(model_names(), "bert") == 0);
  CHECK_THROWS_WITH(make_model({.name = "bert"}, {.classes = 2}).forward(at::zeros({1, 3, 8, 8})),
                    Catch::Contains("this model reads texts"));
}

TEST_CASE("checkpointing changes no gradient, with stochastic depth and frozen layers") {
  const auto [name, frozen] = GENERATE(std::pair{"convnext_tiny", "stages.0"},
                                       std::pair{"vit_tiny_patch16_224", "blocks.1"},
                                       std::pair{"unet_convnext_tiny", "stem"});
  const ModelShape shape{.classes = 3, .height = 32, .width = 48};
  const at::Tensor images = random_images(3, shape);
  std::vector<Pass> passes;
  for (const bool checkpointing : {false, true}) {
    at::manual_seed(1);
    Model model =
        make_model({.name = name, .drop_path = 0.5, .checkpointing = checkpointing}, shape);
    open_layer_scales(model);
    model.freeze({frozen});
    passes.push_back(run_pass(model, images, true));
    std::erase_if(passes.back().gradients, std::not_fn(&at::Tensor::defined));
  }
  CHECK(passes[1].scores.equal(passes[0].scores));
  REQUIRE(passes[1].gradients.size() == passes[0].gradients.size());
  CHECK(gradient_error(passes[1], passes[0]) < 1e-5);
}

TEST_CASE("stochastic depth skips deeper blocks more often, and keeps the mean") {
  at::manual_seed(1);
  const DropPaths paths(0.4, 5, 2, 40'000, at::kFloat);
  for (int block = 0; block < 5; ++block) {
    const at::Tensor keep = paths.keep(block, 1);
    CHECK(keep.eq(0).to(at::kFloat).mean().item<double>() == Approx(0.1 * block).margin(0.01));
    CHECK(keep.mean().item<double>() == Approx(1).margin(0.02));
  }
}

TEST_CASE("a U-Net's encoder has the keys and shapes of its ResNet") {
  const RawTensors unet = snapshot(make_model({.name = "unet_resnet18"}, {}).state());
  for (const auto& [key, tensor] : make_model({.name = "resnet18"}, {}).state()) {
    if (!key.starts_with("fc.")) CHECK(unet.at(key).shape == tensor.sizes().vec());
  }
}

TEST_CASE("the small stem is chosen for small photographs alone") {
  const auto chosen = [](ModelOptions options, int channels, int side) {
    fit_to_data(options, {channels, 10, side, side});
    return options.stem;
  };
  CHECK(chosen({}, 3, 32) == Stem::small);
  CHECK(chosen({}, 3, 64) == Stem::small);
  CHECK(chosen({}, 3, 28) == Stem::standard);
  CHECK(chosen({}, 1, 32) == Stem::standard);
  CHECK(chosen({}, 3, 224) == Stem::standard);
  CHECK(chosen({.stem = Stem::standard}, 3, 32) == Stem::standard);
  CHECK(chosen({.name = "unet_resnet18"}, 3, 32) == Stem::standard);

  const Model small = make_model({}, {3, 10, 32, 32});
  CHECK(small.parameters().front().second.sizes().vec() == std::vector<int64_t>{64, 3, 3, 3});
  CHECK(small.forward(random_images(2, {3, 10, 32, 32})).size(1) == 10);
}

TEST_CASE("a user's model joins the registry, and a wrong name finds the right one") {
  const auto factory = [](const ModelShape& shape) {
    return make_model({.name = "small_cnn"}, shape);
  };
  register_model("mine", ModelKind::classification, factory);
  CHECK(make_model({.name = "mine"}, {1, 10, 28, 28}).parameters().size() == 14);
  CHECK_THROWS_AS(register_model("resnet18", ModelKind::classification, factory), Error);
  // A program for the first release may have taken a name that Ferry has used since.
  register_model("convnext_small", ModelKind::classification, factory);
  CHECK(make_model({.name = "convnext_small"}, {1, 10, 28, 28}).parameters().size() == 14);
  CHECK_THROWS_AS(register_model("convnext_small", ModelKind::classification, factory), Error);
  CHECK_CONTAINS(test::input_error_of([] { make_model({.name = "resnet_18"}, {}); }),
                 "did you mean `resnet18`");
}

TEST_CASE("only fp32 on a card without tensor cores is not channels-last") {
  for (const GpuInfo& card : {GpuInfo{"NVIDIA GeForce GTX 1660 SUPER", 75},
                              GpuInfo{"NVIDIA T1000", 75}, GpuInfo{"NVIDIA TITAN Xp", 61}}) {
    CHECK_FALSE(prefers_channels_last(card, at::kFloat));
    CHECK(prefers_channels_last(card, at::kHalf));
  }
  CHECK(prefers_channels_last({"NVIDIA GeForce RTX 2060", 75}, at::kFloat));
}

TEST_CASE("a contiguous model computes what a channels-last one does") {
  const std::string name = GENERATE("resnet18", "efficientnet_b0", "unet", "small_cnn");
  const ModelShape shape{.classes = 5, .height = 24, .width = 20};
  const at::Tensor images = random_images(2, shape);
  const auto scores = [&](bool channels_last) {
    at::manual_seed(1);
    const Model model = make_model({.name = name, .channels_last = channels_last}, shape);
    CHECK(model.uses_channels_last() == channels_last);
    return run_pass(model, images, false).scores;
  };
  CHECK(relative_error(scores(false), scores(true)) < 1e-4);
}

TEST_CASE("fused models are as close to fp32 as autocast is, and the same when captured", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const std::string name = GENERATE(
      "resnet18", "resnet50", "efficientnet_b0", "unet", "unet_resnet18", "deeplabv3_resnet50",
      "small_cnn", "convnext_tiny", "vit_tiny_patch16_224", "vit_small_patch14_reg4_dinov2",
      "mobilenetv3_large_100", "unet_convnext_tiny", "tf_efficientnet_b0");
  const ModelShape shape{.classes = 11, .height = 72, .width = 90};
  const at::Device device(at::kCUDA, 0);
  const ComputeStream stream(device);
  at::globalContext().setDeterministicCuDNN(true);
  at::manual_seed(1);
  const bool checkpointing = name == "vit_tiny_patch16_224" || name == "unet_convnext_tiny";
  const Model model = make_model({.name = name, .checkpointing = checkpointing}, shape);
  open_layer_scales(model);
  model.to(device);
  const at::Tensor images = random_images(8, shape).to(device, at::kHalf);

  for (const bool training : {true, false}) {
    INFO(name << (training ? " training" : " inference"));
    const auto run = [&](bool fused, const at::Tensor& inputs) {
      set_fusion_enabled(fused);
      at::manual_seed(2);
      return run_pass(model, inputs, training);
    };
    const Pass exact = run(false, images.to(at::kFloat));
    const Pass plain = run(false, images);
    const Pass fused = run(true, images);
    CHECK(relative_error(fused.scores, exact.scores) <
          2 * relative_error(plain.scores, exact.scores) + 1e-3);
    if (training) CHECK(gradient_error(fused, exact) < 2 * gradient_error(plain, exact) + 1e-3);

    Pass captured;
    Graph graph([&] { captured = run_pass(model, images, training); });
    for (int replay = 0; replay < 2; ++replay) {
      at::manual_seed(2);
      graph.replay();
      CHECK(captured.scores.equal(fused.scores));
      if (training) CHECK(gradient_error(captured, fused) == 0);
    }
  }
  at::globalContext().setDeterministicCuDNN(false);
}

}  // namespace ferry
