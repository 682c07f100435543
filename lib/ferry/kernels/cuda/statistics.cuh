#pragma once

#include <ferry/kernels/cuda/packs.cuh>

namespace ferry::kernels {

// Turns a channel's mean and variance into its column of the table, and its running statistics.
// Make it before the sums are taken, so that the card does not wait idle for its loads.
class ChannelStatistics {
 public:
  __device__ ChannelStatistics(const NormState& state, int channel)
      : state_(state),
        channel_(channel),
        weight_(state.weight[channel]),
        bias_(state.bias[channel]),
        old_mean_(state.running_mean[channel]),
        old_var_(state.running_var[channel]) {}

  __device__ void publish(float mean, float variance, float count, int channels,
                          float* table) const {
    variance = relu(variance);
    const float inverse_std = 1.0f / sqrtf(variance + state_.eps);
    table[scale_row * channels + channel_] = weight_ * inverse_std;
    table[shift_row * channels + channel_] = bias_ - mean * (weight_ * inverse_std);
    table[mean_row * channels + channel_] = mean;
    table[inverse_std_row * channels + channel_] = inverse_std;

    const float momentum = state_.momentum, kept = 1 - momentum;
    state_.running_mean[channel_] = kept * old_mean_ + momentum * mean;
    state_.running_var[channel_] = kept * old_var_ + momentum * variance * (count / (count - 1));
    if (channel_ == 0 && state_.batches_tracked) {
      atomicAdd(reinterpret_cast<unsigned long long*>(state_.batches_tracked), 1);
    }
  }

 private:
  NormState state_;
  int channel_;
  float weight_, bias_, old_mean_, old_var_;
};

}  // namespace ferry::kernels
