#include <ferry/tasks/heat_maps.h>

#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <ferry/image/encode.h>
#include <ferry/tasks/mask_writer.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/feature_map.h>

namespace ferry {
namespace {

// This is Grad-CAM with each place weighted by its own gradient (Draelos and Carin, 2020). For a
// model that ends in an average and a linear layer, it equals the original CAM.
at::Tensor activation_maps(const Model& model, const Batch& batch, at::Tensor& classes) {
  const c10::NoGradGuard until_feature_map;
  const FeatureMapWatch watch;
  at::Tensor scores;
  {
    const Autocast autocast(batch.inputs.device().type(), batch.inputs.scalar_type());
    scores = model.forward(batch);
  }
  const int64_t places = watch.rows * watch.columns;
  if (places < 2 || !scores.requires_grad()) return {};
  if (!classes.defined()) classes = scores.argmax(1, true);
  const at::Tensor gradient =
      torch::autograd::grad({scores.gather(1, classes).sum()}, {watch.features})[0];
  const at::Tensor evidence =
      gradient.to(at::kFloat).mul(watch.features.detach()).sum(watch.channel_dimension);
  return evidence.flatten(1)
      .narrow(1, -places, places)
      .reshape({-1, 1, watch.rows, watch.columns})
      .relu()
      .cpu();
}

// Cold parts are dimmed, and warm ones go from red to yellow. `heat` is from 0 to 1.
at::Tensor tinted(const at::Tensor& pixels, const at::Tensor& heat) {
  const at::Tensor colours = heat.mul(at::tensor({3.0F, 2.0F, 0.0F}).view({3, 1, 1}))
                                 .sub(at::tensor({0.0F, 1.0F, 0.0F}).view({3, 1, 1}));
  return pixels.lerp(colours.clamp(0, 1).mul(255), 0.45)
      .round()
      .to(at::kByte)
      .permute({0, 2, 3, 1})
      .contiguous();
}

}  // namespace

std::vector<std::string> draw_heat_maps(const std::vector<Model>& models, const Batch& batch,
                                        const LoaderOptions& options, int64_t largest_side) {
  at::Tensor classes;
  // All members of an ensemble explain the class that they choose together.
  if (models.size() > 1) {
    const c10::NoGradGuard no_grad;
    const Autocast autocast(batch.inputs.device().type(), batch.inputs.scalar_type());
    at::Tensor votes = batch.inputs.new_zeros({}, at::kFloat);
    for (const Model& model : models)
      votes = votes.add(model.forward(batch).softmax(1, at::kFloat));
    classes = votes.argmax(1, true);
  }
  at::Tensor maps;
  for (const Model& model : models) {
    const at::Tensor own = activation_maps(model, batch, classes);
    if (!own.defined()) return {};
    maps = maps.defined() ? maps.add(own) : own;
  }
  const int64_t side = std::max(batch.inputs.size(2), batch.inputs.size(3));
  const auto fitted = [&](int64_t length) {
    return std::max<int64_t>(length * std::min(side, largest_side) / side, 1);
  };
  const std::array size{fitted(batch.inputs.size(2)), fitted(batch.inputs.size(3))};
  maps = at::upsample_bilinear2d(maps, size, /*align_corners=*/false);
  // A whole batch at a time, since threads would wait for each other at every small operator.
  const at::Tensor pixels =
      pixels_of(batch.inputs.cpu().transpose(0, 1), options).permute({0, 3, 1, 2}).to(at::kFloat);
  const at::Tensor heat = maps.div(maps.amax({2, 3}, /*keepdim=*/true)).nan_to_num();
  std::vector<std::string> pictures;
  for (const at::Tensor& picture : tinted(at::adaptive_avg_pool2d(pixels, size), heat).unbind()) {
    pictures.push_back(encode_png(view_of(picture)));
  }
  return pictures;
}

}  // namespace ferry
