#include <algorithm>

#include <ferry/kernels/cuda/packs.cuh>
#include <ferry/kernels/pixel_loss.h>

namespace ferry::kernels {
namespace {

constexpr int threads = most_pixel_classes;
constexpr int most_tile_values = 8192;
constexpr float least_miss = 1e-12f;

// Some pixels' scores in shared memory. Rows have an odd length, so that threads that each take a
// pixel use different banks.
struct Tile {
  int classes;
  int stride;
  int capacity;

  __host__ __device__ explicit Tile(int classes)
      : classes(classes),
        stride(classes | 1),
        capacity(most_tile_values / stride < threads ? most_tile_values / stride : threads) {}

  __device__ int place_of(int index) const {
    return stride == classes ? index : index + index / classes;
  }
  size_t bytes() const { return std::max(capacity * stride, 4 * threads) * sizeof(float); }
};

extern __shared__ float tile_values[];

// Returns how many pixels the tile that starts at `first` has.
template <class Scalar>
__device__ int load_tile(const PixelLossJob& job, const Tile& tile, int first) {
  const int pixels = min(tile.capacity, job.pixels - first);
  const Scalar* __restrict__ scores =
      static_cast<const Scalar*>(job.scores) + int64_t{first} * job.classes;
#pragma unroll 4
  for (int i = threadIdx.x; i < pixels * job.classes; i += threads) {
    tile_values[tile.place_of(i)] = static_cast<float>(scores[i]);
  }
  return pixels;
}

// One pixel of the tile.
struct Pixel {
  const PixelLossJob& job;
  float* scores;
  // It is negative where the pixel has no class.
  int label;
  float largest;
  float log_total;

  __device__ Pixel(const PixelLossJob& job, const Tile& tile, int first)
      : job(job), scores(tile_values + threadIdx.x * tile.stride), largest(scores[0]) {
    const int64_t given = job.labels[first + threadIdx.x];
    label = given >= 0 && given < job.classes ? static_cast<int>(given) : -1;
    for (int c = 1; c < job.classes; ++c) largest = fmaxf(largest, scores[c]);
    float total = 0;
    for (int c = 0; c < job.classes; ++c) total += __expf(scores[c] - largest);
    log_total = logf(total);
  }

  __device__ float log_probability(int c) const { return scores[c] - largest - log_total; }
  __device__ float weight(int c) const { return job.class_weights ? job.class_weights[c] : 1; }

  // How much the class's log-probability counts in the cross entropy.
  __device__ float factor(int c) const {
    return weight(c) *
           (job.label_smoothing / job.classes + (c == label ? 1 - job.label_smoothing : 0));
  }

  __device__ float loss(int c) const {
    const float log_p = log_probability(c), share = factor(c);
    if (job.focal_gamma == 0 || share == 0) return -share * log_p;
    return -share * log_p * powf(fmaxf(-expm1f(log_p), least_miss), job.focal_gamma);
  }

  // Returns the slope of `loss` along the log-probability.
  __device__ float slope(int c) const {
    const float log_p = log_probability(c), share = factor(c);
    if (job.focal_gamma == 0 || share == 0) return -share;
    const float miss = -expm1f(log_p);
    const float focus = powf(fmaxf(miss, least_miss), job.focal_gamma);
    return -share * focus *
           (miss < least_miss ? 1 : 1 - job.focal_gamma * log_p * (1 - miss) / miss);
  }
};

template <class Scalar>
__global__ void __launch_bounds__(threads) pixel_loss_kernel(PixelLossJob job, float* shares) {
  __shared__ int labels[threads];
  const Tile tile(job.classes);
  // For the sums of each class, a thread takes one class of every `groups`-th pixel.
  const int groups = threads / job.classes;
  const int group = threadIdx.x / job.classes, own_class = threadIdx.x % job.classes;
  float loss = 0, weight = 0, intersection = 0, cardinality = 0;
  for (int first = blockIdx.x * tile.capacity; first < job.pixels;
       first += gridDim.x * tile.capacity) {
    const int pixels = load_tile<Scalar>(job, tile, first);
    __syncthreads();
    if (threadIdx.x < pixels) {
      const Pixel pixel(job, tile, first);
      labels[threadIdx.x] = pixel.label;
      for (int c = 0; c < job.classes && pixel.label >= 0; ++c) {
        loss += pixel.loss(c);
        pixel.scores[c] = __expf(pixel.log_probability(c));
      }
      if (pixel.label >= 0) weight += pixel.weight(pixel.label);
    }
    __syncthreads();
    for (int i = group; i < pixels && group < groups; i += groups) {
      const float probability = labels[i] < 0 ? 0 : tile_values[i * tile.stride + own_class];
      if (labels[i] == own_class) intersection += probability;
      cardinality += probability + (labels[i] == own_class ? 1 : 0);
    }
    __syncthreads();
  }

  const float own[] = {loss, weight, intersection, cardinality};
  for (int i = 0; i < 4; ++i) tile_values[i * threads + threadIdx.x] = own[i];
  __syncthreads();
  const int columns = 2 + 2 * job.classes;
  for (int column = threadIdx.x; column < columns; column += threads) {
    const bool is_of_class = column >= 2;
    const int sum = is_of_class ? 2 + (column - 2) / job.classes : column;
    const int step = is_of_class ? job.classes : 1;
    float total = 0;
    for (int i = is_of_class ? (column - 2) % step : 0; i < threads; i += step) {
      total += tile_values[sum * threads + i];
    }
    shares[blockIdx.x * columns + column] = total;
  }
}

template <class Scalar>
__global__ void __launch_bounds__(threads)
    pixel_loss_gradient_kernel(PixelLossJob job, const float* __restrict__ gradient, void* result) {
  const Tile tile(job.classes);
  const int first = blockIdx.x * tile.capacity;
  const int pixels = load_tile<Scalar>(job, tile, first);
  __syncthreads();
  if (threadIdx.x < pixels) {
    const Pixel pixel(job, tile, first);
    const auto along_log_probability = [&](int c) {
      const float overlap =
          gradient[2 + job.classes + c] + (c == pixel.label ? gradient[2 + c] : 0);
      return gradient[0] * pixel.slope(c) + overlap * __expf(pixel.log_probability(c));
    };
    float total = 0;
    for (int c = 0; c < job.classes; ++c) total += along_log_probability(c);
    for (int c = 0; c < job.classes; ++c) {
      const float value = along_log_probability(c) - total * __expf(pixel.log_probability(c));
      pixel.scores[c] = pixel.label < 0 ? 0 : value;
    }
  }
  __syncthreads();
  Scalar* gradients = static_cast<Scalar*>(result) + int64_t{first} * job.classes;
  for (int i = threadIdx.x; i < pixels * job.classes; i += threads) {
    gradients[i] = static_cast<Scalar>(tile_values[tile.place_of(i)]);
  }
}

}  // namespace

int pixel_loss_shares(const PixelLossJob& job) {
  return std::min(divide_up(job.pixels, Tile(job.classes).capacity), 6 * multiprocessor_count());
}

void sum_pixel_loss(const PixelLossJob& job, float* shares, cudaStream_t stream) {
  with_scalar(job.dtype, [&](auto scalar) {
    pixel_loss_kernel<decltype(scalar)>
        <<<pixel_loss_shares(job), threads, Tile(job.classes).bytes(), stream>>>(job, shares);
  });
  check_launch("sum_pixel_loss");
}

void pixel_loss_gradient(const PixelLossJob& job, const float* gradient, void* result,
                         cudaStream_t stream) {
  const Tile tile(job.classes);
  with_scalar(job.dtype, [&](auto scalar) {
    pixel_loss_gradient_kernel<decltype(scalar)>
        <<<divide_up(job.pixels, tile.capacity), threads, tile.bytes(), stream>>>(job, gradient,
                                                                                  result);
  });
  check_launch("pixel_loss_gradient");
}

}  // namespace ferry::kernels
