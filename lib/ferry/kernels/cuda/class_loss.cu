// A label that is no class must stop the run in a release build too, as it does in libtorch.
#undef NDEBUG
#include <cassert>

#include <ferry/kernels/class_loss.h>
#include <ferry/kernels/cuda/packs.cuh>

namespace ferry::kernels {
namespace {

// A block takes one sample.
constexpr int threads = 256;

// Combines the values of a block's threads in a fixed order, and gives each of them the result.
template <class Combine>
__device__ float over_block(float value, const Combine& combine) {
  __shared__ float of_warp[threads / 32];
  for (int distance = 16; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0u, value, distance));
  }
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < threads / 32; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

__device__ float block_sum(float value) {
  return over_block(value, [](float one, float other) { return one + other; });
}

// The block's sample has two labels, of which the second has a share only under mixing.
class Target {
 public:
  __device__ explicit Target(const ClassLossJob& job) : job_(job) {
    const int64_t given[] = {job.labels[blockIdx.x],
                             job.mixed_labels ? job.mixed_labels[blockIdx.x] : job.ignored_label};
    const float mixed = job.mixed_labels ? job.mixed_shares[blockIdx.x] : 0;
    for (int i = 0; i < 2; ++i) {
      const bool counts = given[i] != job.ignored_label;
      assert((!counts || (given[i] >= 0 && given[i] < job.classes)) && "a label is not a class");
      labels_[i] = counts ? given[i] : 0;
      shares_[i] = !counts ? 0 : i == 0 ? 1 - mixed : mixed;
    }
  }

  // Returns how much the class's log-probability counts in the loss.
  __device__ float factor(int c) const {
    const float own = (c == labels_[0] ? shares_[0] : 0) + (c == labels_[1] ? shares_[1] : 0);
    const float smoothing = job_.label_smoothing;
    return weight_of(c) *
           ((1 - smoothing) * own + smoothing / job_.classes * (shares_[0] + shares_[1]));
  }

  // Returns what the sample adds to the divisor of the mean.
  __device__ float weight() const {
    return shares_[0] * weight_of(labels_[0]) + shares_[1] * weight_of(labels_[1]);
  }

 private:
  __device__ float weight_of(int c) const { return job_.class_weights ? job_.class_weights[c] : 1; }

  const ClassLossJob& job_;
  int labels_[2];
  float shares_[2];
};

template <class Scalar>
__global__ void __launch_bounds__(threads) sample_loss_kernel(ClassLossJob job) {
  const Scalar* scores = static_cast<const Scalar*>(job.scores) + blockIdx.x * job.classes;
  const Target target(job);
  float largest = -INFINITY;
  for (int c = threadIdx.x; c < job.classes; c += threads) {
    largest = fmaxf(largest, static_cast<float>(scores[c]));
  }
  largest = over_block(largest, [](float one, float other) { return fmaxf(one, other); });

  float total = 0, mass = 0, weighted = 0;
  for (int c = threadIdx.x; c < job.classes; c += threads) {
    const float score = static_cast<float>(scores[c]) - largest, factor = target.factor(c);
    total += expf(score);
    mass += factor;
    // A model may rule a class out with a score of minus infinity.
    if (factor != 0) weighted += factor * score;
  }
  const float log_total = logf(block_sum(total));
  mass = block_sum(mass);
  weighted = block_sum(weighted);
  if (threadIdx.x > 0) return;
  const float loss = mass == 0 ? 0 : mass * log_total - weighted;
  job.of_samples[blockIdx.x] = {largest, log_total, mass, loss, target.weight()};
}

__global__ void __launch_bounds__(threads) mean_loss_kernel(ClassLossJob job, float* mean) {
  float loss = 0, weight = 0;
  for (int sample = threadIdx.x; sample < job.samples; sample += threads) {
    loss += job.of_samples[sample].loss;
    weight += job.of_samples[sample].weight;
  }
  loss = block_sum(loss);
  weight = block_sum(weight);
  if (threadIdx.x > 0) return;
  *mean = loss / weight;
  *job.total_weight = weight;
}

template <class Scalar>
__global__ void __launch_bounds__(threads)
    class_loss_gradient_kernel(ClassLossJob job, const float* gradient, Scalar* result) {
  const int first = blockIdx.x * job.classes;
  const Scalar* scores = static_cast<const Scalar*>(job.scores) + first;
  const Target target(job);
  const SampleLoss sample = job.of_samples[blockIdx.x];
  // A sample that does not count gets zeros, even where none counts.
  const float scale = sample.mass == 0 ? 0 : *gradient / *job.total_weight;
  for (int c = threadIdx.x; c < job.classes; c += threads) {
    const float probability =
        expf(static_cast<float>(scores[c]) - sample.largest - sample.log_total);
    result[first + c] = static_cast<Scalar>(scale * (sample.mass * probability - target.factor(c)));
  }
}

}  // namespace

void mean_class_loss(const ClassLossJob& job, float* mean, cudaStream_t stream) {
  with_scalar(job.dtype, [&](auto scalar) {
    sample_loss_kernel<decltype(scalar)><<<job.samples, threads, 0, stream>>>(job);
  });
  mean_loss_kernel<<<1, threads, 0, stream>>>(job, mean);
  check_launch("mean_class_loss");
}

void class_loss_gradient(const ClassLossJob& job, const float* gradient, void* result,
                         cudaStream_t stream) {
  with_scalar(job.dtype, [&](auto scalar) {
    class_loss_gradient_kernel<<<job.samples, threads, 0, stream>>>(
        job, gradient, static_cast<decltype(scalar)*>(result));
  });
  check_launch("class_loss_gradient");
}

}  // namespace ferry::kernels
