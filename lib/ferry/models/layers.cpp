#include <ferry/models/layers.h>

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include <cmath>

namespace ferry {

Conv::Conv(const ConvOptions& options)
    : state_{.stride = options.stride,
             .padding = options.kernel / 2 * options.dilation,
             .dilation = options.dilation,
             .groups = options.groups} {
  const at::Tensor weight =
      at::empty({options.out, options.in / options.groups, options.kernel, options.kernel});
  const at::Tensor bias = at::zeros({options.bias ? options.out : 0});
  const auto taps = static_cast<double>(options.kernel * options.kernel);
  if (options.init == ConvInit::he) {
    weight.normal_(0, std::sqrt(2 / (taps * static_cast<double>(options.out))));
  } else {
    const double bound = 1 / std::sqrt(taps * static_cast<double>(weight.size(1)));
    weight.uniform_(-bound, bound);
    bias.uniform_(-bound, bound);
  }
  state_.weight = register_parameter("weight", weight.contiguous(at::MemoryFormat::ChannelsLast));
  if (options.bias) state_.bias = register_parameter("bias", bias);
}

BatchNorm::BatchNorm(int64_t channels) {
  state_.weight = register_parameter("weight", at::ones({channels}));
  state_.bias = register_parameter("bias", at::zeros({channels}));
  state_.running_mean = register_buffer("running_mean", at::zeros({channels}));
  state_.running_var = register_buffer("running_var", at::ones({channels}));
  state_.batches_tracked = register_buffer("num_batches_tracked", at::zeros({}, at::kLong));
}

Features BatchNorm::forward(const at::Tensor& input, const Epilogue& then) const {
  return normalize(input, state(), then);
}

Normalization BatchNorm::state() const {
  Normalization state = state_;
  state.training = is_training();
  return state;
}

Linear::Linear(int64_t in, int64_t out) {
  const double bound = 1 / std::sqrt(static_cast<double>(in));
  weight = register_parameter("weight", at::empty({out, in}).uniform_(-bound, bound));
  bias = register_parameter("bias", at::empty({out}).uniform_(-bound, bound));
}

at::Tensor Linear::forward(const at::Tensor& input) const {
  return at::linear(input, weight, bias);
}

ConvNorm::ConvNorm(torch::nn::Module& owner, const std::string& conv_name,
                   const std::string& norm_name, const ConvOptions& options)
    : conv_(owner.register_module(conv_name, std::make_shared<Conv>(options))),
      norm_(owner.register_module(norm_name, std::make_shared<BatchNorm>(options.out))),
      like_tensorflow_(options.like_tensorflow) {}

Features ConvNorm::operator()(const at::Tensor& input, const Epilogue& then) const {
  Convolution conv = conv_->state();
  Normalization norm = norm_->state();
  if (like_tensorflow_) norm.eps = 1e-3;
  if (!like_tensorflow_ || conv.stride == 1) return convolve_normalize(input, conv, norm, then);
  // SAME pads no more than the last window needs, and puts the odd row or column at the end.
  std::vector<int64_t> sides;
  for (const int dimension : {3, 2}) {
    const int64_t total =
        std::max<int64_t>(2 * conv.padding - (input.size(dimension) - 1) % conv.stride, 0);
    sides.insert(sides.end(), {total / 2, total - total / 2});
  }
  conv.padding = 0;
  return convolve_normalize(at::constant_pad_nd(input, sides), conv, norm, then);
}

}  // namespace ferry
