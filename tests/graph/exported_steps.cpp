// usage: exported_steps MODEL INPUTS RESULTS cpu|cuda nchw|nhwc f64|f32|f16 [ONNX]
//
// Evaluates an exported model on the tensor `images` of INPUTS, and then trains it for three steps
// of plain SGD on the sum of its first output times `slopes`.
#include <c10/core/GradMode.h>

#include <ferry/base/program.h>
#include <ferry/graph/export.h>
#include <ferry/models/registry.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {

constexpr double kLearningRate = 1e-4;

int run_steps(const std::vector<std::string>& words) {
  const at::Device device(words.at(3) == "cuda" ? "cuda:0" : "cpu");
  const at::ScalarType type = words.at(5) == "f64" ? at::kDouble : at::kFloat;
  const ModelOptions options{
      .name = "exported", .file = words[0], .channels_last = words[4] == "nhwc"};
  const Model model = make_model(options, {});
  model.to(device, type);
  const RawTensors inputs = read_safetensors(words[1]).tensors;
  const at::Tensor images =
      tensor_of(inputs.at("images")).to(device, type).contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor slopes = tensor_of(inputs.at("slopes")).to(device, type);
  const auto forward = [&] {
    const Autocast autocast(device.type(), words[5] == "f16" ? at::kHalf : at::kFloat);
    return model.forward(images.clone());
  };

  RawTensors results;
  {
    const c10::NoGradGuard no_grad;
    model.set_training(false);
    results.merge(snapshot({{"evaluation", forward()}}));
  }
  model.set_training(true);
  for (int step = 0; step < 3; ++step) {
    const SeededGenerators seeded(device, step);
    const at::Tensor output = forward();
    output.mul(slopes).sum().backward();
    const std::string prefix = std::to_string(step) + "/";
    results.merge(snapshot({{prefix + "output", output}}));
    results.merge(snapshot(model.buffers(), prefix));
    const c10::NoGradGuard no_grad;
    for (const auto& [name, weight] : model.parameters()) {
      if (!weight.grad().defined()) continue;
      results.merge(snapshot({{prefix + name, weight.grad()}}));
      weight.sub_(weight.grad(), kLearningRate);
      weight.mutable_grad().reset();
    }
  }
  write_safetensors(words[2], {results});
  if (words.size() > 6)
    export_onnx(make_model(options, {}), images.sizes().slice(1).vec(), words[6]);
  return 0;
}

}  // namespace
}  // namespace ferry

int main(int count, char** words) {
  return ferry::run_program([&] { return ferry::run_steps({words + 1, words + count}); });
}
