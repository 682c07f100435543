#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>

#include <ferry/kernels/update.h>

namespace ferry::kernels {
namespace {

constexpr int kThreads = 256;
// Gradients move between eager steps, so they travel as arguments, which may take 4 KiB.
constexpr int kTensorsPerLaunch = 400;

struct Gradients {
  const float* of[kTensorsPerLaunch];
  int first_tensor;
  int first_piece;
};

template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T at[N];
};

template <int N, class T>
__device__ Pack<T, N>& pack_at(T* data, int64_t offset) {
  return *reinterpret_cast<Pack<T, N>*>(data + offset);
}

// In thread 0, in a fixed order.
__device__ float block_sum(float value) {
  __shared__ float of_warp[kThreads / 32];
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_down_sync(~0u, value, lanes);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0;
  if (threadIdx.x == 0) {
    for (const float part : of_warp) sum += part;
  }
  return sum;
}

// Calls `four(offset)` while four aligned elements are left in the piece, and then `one(offset)`.
template <class Four, class One>
__device__ void for_piece(UpdatePiece piece, int64_t count, bool aligned, Four four, One one) {
  const int64_t begin = piece.index * kUpdatePiece;
  const int64_t end = min(begin + kUpdatePiece, count);
  const int64_t packed_end = aligned ? end / 4 * 4 : begin;
  for (int64_t at = begin + 4 * threadIdx.x; at < packed_end; at += 4 * kThreads) four(at);
  for (int64_t at = packed_end + threadIdx.x; at < end; at += kThreads) one(at);
}

__device__ bool is_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 16 == 0; }

__global__ void __launch_bounds__(kThreads)
    scan_gradients(UpdatePlan plan, Gradients gradients, const float* loss_scale, float* overflow) {
  const int index = gradients.first_piece + blockIdx.x;
  const UpdatePiece piece = plan.pieces[index];
  const float* gradient = gradients.of[piece.tensor - gradients.first_tensor];
  const float unscale = loss_scale != nullptr ? 1 / *loss_scale : 1;
  float squares = 0;
  bool finite = true;
  const auto add = [&](float value) {
    finite = finite && isfinite(value);
    squares += (value * unscale) * (value * unscale);
  };
  if (gradient != nullptr) {
    for_piece(
        piece, plan.tensors[piece.tensor].count, is_aligned(gradient),
        [&](int64_t at) {
          const float4 four = *reinterpret_cast<const float4*>(gradient + at);
          add(four.x), add(four.y), add(four.z), add(four.w);
        },
        [&](int64_t at) { add(gradient[at]); });
  }
  if (!finite && overflow != nullptr) *overflow = 1;
  squares = block_sum(squares);
  if (threadIdx.x == 0) plan.piece_squares[index] = squares;
}

__global__ void __launch_bounds__(kThreads)
    settle_factors(UpdatePlan plan, int pieces, const float* loss_scale, const float* overflow) {
  float clip = 1;
  if (plan.clip_norm > 0) {
    float squares = 0;
    for (int at = threadIdx.x; at < pieces; at += kThreads) squares += plan.piece_squares[at];
    clip = fminf(plan.clip_norm / (sqrtf(block_sum(squares)) + 1e-6f), 1);
  }
  if (threadIdx.x != 0 || (overflow != nullptr && *overflow != 0)) return;
  const double steps = *plan.steps += 1;
  UpdateFactors factors{loss_scale != nullptr ? clip / *loss_scale : clip, 1, 1,
                        static_cast<float>(1 - fmin(plan.ema, (1 + steps) / (10 + steps)))};
  if (plan.adamw) {
    factors.first_correction = static_cast<float>(1 - pow(plan.beta1, steps));
    factors.second_correction_root = static_cast<float>(sqrt(1 - pow(plan.beta2, steps)));
  }
  *plan.factors = factors;
}

// The step's constants, in fp32: consumer cards are slow at doubles.
struct Rule {
  UpdateFactors factors;
  float lr, weight_decay, momentum, first_share, beta2, second_share, eps;
  bool nesterov;

  __device__ void sgd(float& weight, float gradient, float& velocity) const {
    gradient += weight_decay * weight;
    velocity = momentum * velocity + gradient;
    weight -= lr * (nesterov ? gradient + momentum * velocity : velocity);
  }

  __device__ void adamw(float& weight, float gradient, float& first, float& second) const {
    weight -= lr * weight_decay * weight;
    first += first_share * (gradient - first);
    second = beta2 * second + second_share * gradient * gradient;
    weight -= lr / factors.first_correction * first /
              (sqrtf(second) / factors.second_correction_root + eps);
  }
};

template <int N, bool kAdamW, class Half>
__device__ void update_elements(const UpdateTensor& tensor, const float* gradients,
                                const Rule& rule, int64_t offset) {
  using Floats = Pack<float, N>;
  Floats weight = pack_at<N>(tensor.weight, offset);
  if (gradients != nullptr) {
    const Floats gradient = *reinterpret_cast<const Floats*>(gradients + offset);
    Floats first = tensor.first != nullptr ? pack_at<N>(tensor.first, offset) : Floats{};
    Floats second = kAdamW ? pack_at<N>(tensor.second, offset) : Floats{};
    Pack<Half, N> half;
    for (int at = 0; at < N; ++at) {
      const float unscaled = gradient.at[at] * rule.factors.gradient;
      if (kAdamW) {
        rule.adamw(weight.at[at], unscaled, first.at[at], second.at[at]);
      } else {
        rule.sgd(weight.at[at], unscaled, first.at[at]);
      }
      half.at[at] = Half(weight.at[at]);
    }
    pack_at<N>(tensor.weight, offset) = weight;
    if (tensor.first != nullptr) pack_at<N>(tensor.first, offset) = first;
    if (kAdamW) pack_at<N>(tensor.second, offset) = second;
    if (tensor.half != nullptr) pack_at<N>(static_cast<Half*>(tensor.half), offset) = half;
  }
  if (tensor.average != nullptr) {
    Floats average = pack_at<N>(tensor.average, offset);
    for (int at = 0; at < N; ++at) {
      average.at[at] += rule.factors.average_weight * (weight.at[at] - average.at[at]);
    }
    pack_at<N>(tensor.average, offset) = average;
  }
}

template <bool kAdamW, class Half>
__global__ void __launch_bounds__(kThreads)
    apply_update(UpdatePlan plan, Gradients gradients, Rule rule, const float* overflow) {
  if (overflow != nullptr && *overflow != 0) return;
  const UpdatePiece piece = plan.pieces[gradients.first_piece + blockIdx.x];
  const UpdateTensor tensor = plan.tensors[piece.tensor];
  const float* gradient = gradients.of[piece.tensor - gradients.first_tensor];
  rule.factors = *plan.factors;
  rule.lr = *plan.lr * tensor.lr_factor;
  rule.weight_decay = tensor.weight_decay;
  // Only these two can be views into something else.
  for_piece(
      piece, tensor.count, is_aligned(gradient) && is_aligned(tensor.weight),
      [&](int64_t at) { update_elements<4, kAdamW, Half>(tensor, gradient, rule, at); },
      [&](int64_t at) { update_elements<1, kAdamW, Half>(tensor, gradient, rule, at); });
}

template <class Launch>
void in_launches(const UpdatePlan& plan, const float* const* gradients, Launch launch) {
  for (int first = 0; first < plan.tensor_count; first += kTensorsPerLaunch) {
    const int end = std::min(first + kTensorsPerLaunch, plan.tensor_count);
    Gradients some{{}, first, plan.first_piece[first]};
    std::copy(gradients + first, gradients + end, some.of);
    const int blocks = plan.first_piece[end] - some.first_piece;
    if (blocks > 0) launch(some, blocks);
  }
}

}  // namespace

void update_weights(const UpdatePlan& plan, const float* const* gradients, const float* loss_scale,
                    float* overflow, cudaStream_t stream) {
  if (overflow != nullptr || plan.clip_norm > 0) {
    in_launches(plan, gradients, [&](const Gradients& some, int blocks) {
      scan_gradients<<<blocks, kThreads, 0, stream>>>(plan, some, loss_scale, overflow);
    });
  }
  settle_factors<<<1, kThreads, 0, stream>>>(plan, plan.first_piece[plan.tensor_count], loss_scale,
                                             overflow);
  Rule rule{};
  rule.momentum = plan.momentum;
  rule.nesterov = plan.nesterov;
  rule.first_share = static_cast<float>(1 - plan.beta1);
  rule.beta2 = static_cast<float>(plan.beta2);
  rule.second_share = static_cast<float>(1 - plan.beta2);
  rule.eps = plan.eps;
  const bool bf16 = plan.half_type == Dtype::bf16;
  const auto kernel =
      plan.adamw ? (bf16 ? apply_update<true, __nv_bfloat16> : apply_update<true, __half>)
                 : (bf16 ? apply_update<false, __nv_bfloat16> : apply_update<false, __half>);
  in_launches(plan, gradients, [&](const Gradients& some, int blocks) {
    kernel<<<blocks, kThreads, 0, stream>>>(plan, some, rule, overflow);
  });
  check_launch("the optimizer's update");
}

}  // namespace ferry::kernels
