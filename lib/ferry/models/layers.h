// Modules over the fused operators, with the parameter names of PyTorch's own.
#pragma once

#include <torch/nn/module.h>

#include <cstdint>
#include <memory>
#include <string>

#include <ferry/ops/fused.h>

namespace ferry {

enum class ConvInit {
  /// Normal by fan-out with a zero bias, as in torchvision's classifiers.
  he,
  /// Uniform by fan-in, as in `torch::nn::Conv2d`.
  uniform
};

struct ConvOptions {
  int64_t in = 0;
  int64_t out = 0;
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool bias = false;
  ConvInit init = ConvInit::he;
  /// For a ConvNorm with weights from TensorFlow: pads as its SAME does, and gives the BatchNorm
  /// its epsilon.
  bool like_tensorflow = false;
};

/// `Conv2d`, padded by half its kernel, with its weight channels-last.
class Conv : public torch::nn::Module {
 public:
  explicit Conv(const ConvOptions& options);
  at::Tensor forward(const at::Tensor& input) const { return convolve(input, state_); }
  const Convolution& state() const { return state_; }

 private:
  Convolution state_;
};

/// `BatchNorm2d`.
class BatchNorm : public torch::nn::Module {
 public:
  explicit BatchNorm(int64_t channels);
  Features forward(const at::Tensor& input, const Epilogue& then = {}) const;
  Normalization state() const;

 private:
  Normalization state_;
};

/// `Linear`, with PyTorch's initialisation.
class Linear : public torch::nn::Module {
 public:
  Linear(int64_t in, int64_t out);
  at::Tensor forward(const at::Tensor& input) const;

  at::Tensor weight;
  at::Tensor bias;
};

/// A Conv and its BatchNorm, run as one. It is no module itself: the two become children of
/// `owner` under the given names, so that any existing layout of keys can be matched.
class ConvNorm {
 public:
  ConvNorm(torch::nn::Module& owner, const std::string& conv_name, const std::string& norm_name,
           const ConvOptions& options);
  Features operator()(const at::Tensor& input, const Epilogue& then = {}) const;

 private:
  std::shared_ptr<Conv> conv_;
  std::shared_ptr<BatchNorm> norm_;
  bool like_tensorflow_;
};

}  // namespace ferry
