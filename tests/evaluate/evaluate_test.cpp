#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/hardtanh.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/pad.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/relu6.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <ATen/ops/upsample_nearest2d.h>
#include <c10/core/GradMode.h>
#include <torch/ordered_dict.h>

#include <cstdlib>

#include <ferry/base/error.h>
#include <ferry/data/image_files.h>
#include <ferry/graph/export.h>
#include <ferry/tasks/task_type.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/state.h>
#include <ferry/train/validator.h>
#include <ferry/weights/weights.h>

#include "support/python.h"

namespace ferry {
namespace {
namespace fs = std::filesystem;
using Forward = std::function<at::Tensor(const at::Tensor&)>;

// As much of a torch::nn module as a Model needs.
struct Function {
  struct NoTensors {
    NamedTensors pairs() const { return {}; }
  };
  NoTensors named_parameters() const { return {}; }
  NoTensors named_buffers() const { return {}; }
  std::vector<torch::OrderedDict<std::string, Function*>::Item> named_modules(
      const char* /*prefix*/, bool /*with_self*/) const {
    return {};
  }
  void train(bool /*on*/) const {}

  Forward forward;
};

Model model_of(Forward forward) { return std::make_shared<Function>(Function{std::move(forward)}); }

bool python_has(const std::string& package) {
  return test::has_python() &&
         test::run_python(
             {"-c", "import importlib.util as u; exit(not u.find_spec('" + package + "'))"});
}

void check_tensorrt(const fs::path& folder) {
  SKIP_UNLESS(python_has("tensorrt_rtx_bindings"), "needs FERRY_PYTHON with TensorRT for RTX");
  CHECK(test::run_python({"tests/evaluate/check_tensorrt.py", folder}));
}

// For check_onnx.py: the model, and what it makes of a batch of a size that it was not traced with.
void write_case(const Model& model, const std::vector<int64_t>& shape, const fs::path& stem) {
  export_onnx(model, shape, stem.string() + ".onnx");
  const c10::NoGradGuard no_grad;
  const at::Tensor images = at::randn({5, shape[0], shape[1], shape[2]});
  write_safetensors(stem.string() + ".safetensors",
                    {snapshot({{"images", images}, {"logits", model.forward(images)}})});
}

// A fresh model's BatchNorms do nothing and its biases are 0, which would hide their mix-up.
void give_history(const Model& model, const std::vector<int64_t>& shape) {
  const c10::NoGradGuard no_grad;
  for (const auto& [name, weight] : model.parameters()) {
    if (weight.dim() == 1) weight.add_(at::randn(weight.sizes()), 0.1);
  }
  const auto each_statistic = [&](const std::string& ending, const auto& change) {
    for (const auto& [name, buffer] : model.buffers()) {
      if (name.ends_with(ending)) change(buffer);
    }
  };
  // One pass moves the statistics a tenth of the way from 0 to the batch's.
  each_statistic("running_var", [](const at::Tensor& buffer) { buffer.zero_(); });
  model.forward(at::randn({8, shape[0], shape[1], shape[2]}));
  each_statistic("running_mean", [](const at::Tensor& buffer) { buffer.mul_(10); });
  each_statistic("running_var", [](const at::Tensor& buffer) { buffer.mul_(10); });
}

TEST_CASE("every built-in model runs in ONNX Runtime and builds in TensorRT") {
  SKIP_UNLESS(python_has("onnxruntime"), "needs FERRY_PYTHON with onnxruntime");
  at::manual_seed(0);
  const test::TempDir folder;
  for (const std::string& name : model_names()) {
    // These repeat a smaller model's operators, in up to 350 MB of weights.
    if (name.find("_base") != name.npos || name.ends_with("convnext_small") ||
        name == "vit_small_patch16_224" || (name.starts_with("tf_") && !name.ends_with("b0"))) {
      continue;
    }
    INFO(name);
    const Model model = make_model({.name = name}, {.classes = 7, .height = 67, .width = 50});
    give_history(model, {3, 67, 50});
    write_case(model, {3, 67, 50}, folder / name);
  }
  CHECK(test::run_python({"tests/evaluate/check_onnx.py", folder.path()}));
  check_tensorrt(folder.path());
}

TEST_CASE("every operator that can be exported runs in ONNX Runtime and builds in TensorRT") {
  SKIP_UNLESS(python_has("onnxruntime"), "needs FERRY_PYTHON with onnxruntime");
  using In = const at::Tensor&;
  at::manual_seed(0);
  const at::Tensor kernel = at::randn({4, 2, 3, 2});
  const at::Tensor matrix = at::randn({6, 6});
  const std::vector<Forward> forwards{
      [](In x) { return x; },
      [&](In x) { return at::conv2d(x, kernel * 2, {}, {2, 1}, {1, 0}, {1, 2}, 2); },
      [&](In x) { return at::conv_transpose2d(x, kernel, matrix[0].narrow(0, 0, 2), 2, 1, 1); },
      [&](In x) {
        return at::linear(at::layer_norm(x, {6}, matrix[0], matrix[1]), matrix, matrix[2]);
      },
      [&](In x) { return at::linear(x.mean({1, 2}), matrix).matmul(matrix).log_softmax(1); },
      [](In x) { return at::max_pool2d(at::max_pool2d(x, 2, {}, 0, 1, true), 3, 2, 1, 1, true); },
      [](In x) { return at::avg_pool2d(x, 3, 2, 1) + at::avg_pool2d(x, 3, 2, 1, false, false); },
      [](In x) { return at::adaptive_avg_pool2d(x, {3, 2}) - at::adaptive_avg_pool2d(x, {1, 1}); },
      [](In x) { return x.permute({0, 3, 2, 1}).mean(2).softmax(-1).transpose(1, -1); },
      [](In x) { return x.mean({2, 3}, true).expand({-1, -1, 2, 3}).contiguous().view({-1, 24}); },
      [](In x) { return at::upsample_nearest2d(x, {13, 12}).unsqueeze(1).squeeze(1); },
      [](In x) { return at::upsample_bilinear2d(x, {20, 7}, false).flatten(2).tanh(); },
      [](In x) { return at::upsample_bilinear2d(x, std::nullopt, true, std::vector{2.0, 3.0}); },
      [](In x) { return at::cat({x.slice(3, -5, 100, 2), x.narrow(3, 1, 2).clone()}, -1); },
      [](In x) { return at::pad(at::constant_pad_nd(x, {1, 2, 3, 0}, 0.5), {0, 1}).detach(); },
      [](In x) {
        return at::gelu(x).add(at::hardswish(x * 3), 2).sub_(at::hardsigmoid(x * 3)) / 2;
      },
      [](In x) {
        return at::relu6(x * 5) * at::leaky_relu(x, 0.2) + at::hardtanh(x) + x.clamp(0.5);
      },
      [](In x) { return at::dropout(x.reshape({x.size(0), -1}), 0.5, false).to(at::kFloat) + 1; }};
  const test::TempDir folder;
  for (size_t index = 0; index < forwards.size(); ++index) {
    INFO(index);
    write_case(model_of(forwards[index]), {4, 9, 6}, folder / std::to_string(index));
  }
  CHECK(test::run_python({"tests/evaluate/check_onnx.py", folder.path()}));
  check_tensorrt(folder.path());
}

TEST_CASE("what cannot be exported is named, and leaves no file") {
  using In = const at::Tensor&;
  const std::vector<std::pair<std::string, Forward>> cases{
      {"aten::cumsum", [](In x) { return x.cumsum(1); }},
      {"aten::gt", [](In x) { return x * x.gt(0).to(at::kFloat); }},
      {"aten::to with a result that is not float32", [](In x) { return x.to(at::kHalf); }},
      {"aten::item", [](In x) { return x * x.narrow(0, 0, 1).narrow(1, 0, 1).item<float>(); }},
      {"aten::dropout that stays on", [](In x) { return at::dropout(x, 0.5, true); }},
      {"aten::relu_ on a view", [](In x) { return x.narrow(1, 0, 1).relu_() + x; }},
      {"change with the batch size", [](In x) { return x / x.size(0); }},
      {"an output for each of its inputs", [](In x) { return x.mean(0); }}};
  const test::TempDir folder;
  for (const auto& [reason, forward] : cases) {
    std::string message;
    try {
      export_onnx(model_of(forward), {4}, folder / "model.onnx");
    } catch (const Error& error) {
      message = error.what();
    }
    CHECK_CONTAINS(message, reason);
  }
  CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("weights are copied but for a head of other classes, or else not at all") {
  const ModelShape digits{.channels = 1, .classes = 10, .height = 28, .width = 28};
  ModelShape letters = digits;
  letters.classes = 26;
  Weights weights{"saved", snapshot(make_model({"small_cnn"}, digits).state())};
  const Model model = make_model({"small_cnn"}, letters);
  const RawTensors before = snapshot(model.state());

  Weights diverged = weights;
  diverged.tensors["bn2.bias"] = snapshot({{"", at::randn({32}).fill_(NAN)}}).at("");
  CHECK_CONTAINS(test::input_error_of([&] { load_weights(model, diverged); }), "bn2.bias in saved");
  CHECK(snapshot(model.state()).at("conv1.weight").bytes == before.at("conv1.weight").bytes);

  load_weights(model, weights);
  for (const auto& [name, tensor] : snapshot(model.state())) {
    CHECK((tensor.bytes == (name.starts_with("fc.") ? before : weights.tensors).at(name).bytes));
  }
}

TEST_CASE("weights settle the channels, the stem and the normalisation that are automatic") {
  const Stem stem = GENERATE(Stem::small, Stem::standard);
  const Weights weights{"saved",
                        {{"conv1.weight", {"F32", {64, 3, stem == Stem::small ? 3 : 7, 7}}}}};
  LoaderOptions loader{.std = std::vector{0.5}};
  ModelOptions model;
  fit_to_weights(weights, loader, model);
  CHECK(model.stem == stem);
  CHECK(loader.channels == 3);
  CHECK(loader.mean == std::vector{0.485, 0.456, 0.406});
  CHECK(loader.std == std::vector{0.5});
}

TEST_CASE("weights give no small stem to a registered model, whatever its name") {
  register_model("resnet_x", ModelKind::classification,
                 [](const ModelShape& shape) { return make_model({}, shape); });
  LoaderOptions loader;
  ModelOptions model{.name = "resnet_x"};
  fit_to_weights({"saved", {{"conv1.weight", {"F32", {64, 3, 3, 3}}}}}, loader, model);
  CHECK(model.stem == Stem::standard);
}

// Sample n is a square of brightness n. Sample 5 is unreadable.
struct Shades : Dataset {
  size_t size() const override { return 50; }
  int64_t label(size_t index) const override { return static_cast<int64_t>(index % 2); }
  void read(size_t index, Record& record) const override {
    if (index == 5) throw InputError("it is damaged");
    record = {std::vector<uint8_t>(64, index), RawShape{8, 8, 1}};
  }
};

void check_prediction_log(at::Device device) {
  const ComputeStream stream(device);
  const LoaderOptions options{.batch_size = 8,
                              .mean = std::vector{0.0},
                              .std = std::vector{1 / 255.0},
                              .max_unreadable = 0.1};
  Loader loader(std::make_shared<Shades>(), options, Split::validation, device);
  const Model model = model_of([](const at::Tensor& images) {
    const at::Tensor score = (images.mean({2, 3}) - 20.5) / 10;
    return at::cat({score * 0, score}, 1);
  });
  Task task = classification();
  const Shades shades;
  const auto observer = task_types()
                            .at("classification")
                            ->observe({}, task, {shades, loader.last_samples(), &loader});
  Validator validator(model, task, {device, Precision::fp32, device.is_cuda()}, observer.get());
  for (int pass = 0; pass < 3; ++pass) {
    validator.run(loader);
    const SampleRows seen(observer->take());
    REQUIRE(seen.rows.size(0) == 49);
    for (int row = 0; row < 49; ++row) {
      const uint32_t sample = seen.sample(row);
      const auto values = seen.rows.accessor<float, 2>()[row];
      const double odd = 1 / (1 + std::exp((20.5 - sample) / 10));
      CHECK(values[0] == sample % 2);
      CHECK(values[1] == (sample > 20 ? 1 : 0));
      CHECK(std::exp(values[2]) == Approx(sample % 2 == 1 ? odd : 1 - odd).margin(1e-4));
      CHECK(std::exp(values[3]) == Approx(std::max(odd, 1 - odd)).margin(1e-4));
    }
  }
}

TEST_CASE("each prediction is noted with its own sample") { check_prediction_log(at::kCPU); }

TEST_CASE("each prediction is noted with its own sample under a CUDA graph", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "needs a GPU");
  check_prediction_log({at::kCUDA, 0});
}

TEST_CASE("timm's ResNet-18 gives PyTorch's logits on photographs") {
  SKIP_UNLESS(fs::exists(test::real_data("photos.tar")), "needs photos.tar");
  SKIP_UNLESS(python_has("torchvision"), "needs FERRY_PYTHON with torchvision");
  const test::TempDir folder;
  setenv("HF_HOME", (folder / "hub").c_str(), 1);
  Weights weights;
  try {
    weights = open_weights("timm/resnet18.a1_in1k");
  } catch (const Error& failure) {
    SKIP_UNLESS(!std::string(failure.what()).starts_with("cannot fetch"), "needs the hub");
    throw;
  }
  REQUIRE(
      test::run_python({"-m", "tarfile", "-e", test::real_data("photos.tar"), folder / "photos"}));
  LoaderOptions options{.batch_size = 10, .full_resolution = true, .cache = PixelCache::off};
  ModelOptions resnet;
  fit_to_weights(weights, options, resnet);
  const Model model = make_model(resnet, {});
  load_weights(model, weights);
  model.to(at::kCPU);
  model.set_training(false);

  const auto photos = open_image_files({folder / "photos"});
  Loader loader(photos, options, Split::validation, at::kCPU);
  const c10::NoGradGuard no_grad;
  TensorFile results;
  for (const Batch& batch : loader.epoch(0)) {
    const at::Tensor logits = model.forward(batch.inputs);
    for (int64_t row = 0; row < batch.size(); ++row) {
      const std::string name = photos->name(loader.last_samples()[row]);
      results.tensors.merge(
          snapshot({{"logits " + name, logits[row]}, {"image " + name, batch.inputs[row]}}));
    }
  }
  write_safetensors(folder / "ferry.safetensors", results);
  write_safetensors(folder / "weights.safetensors", {weights.tensors});
  CHECK(test::run_python({"tests/evaluate/check_logits.py", folder.path()}));
}

}  // namespace
}  // namespace ferry
