// A block takes one head of one sample, and keeps two of its matrices whole in shared memory. Each
// warp then takes tiles of 16 tokens. No two warps add to one result, so every run gives the same
// bits.
#include <ferry/kernels/attention.h>
#include <ferry/kernels/cuda/dropout.cuh>
#include <ferry/kernels/cuda/tensor_cores.cuh>

namespace ferry::kernels {
namespace {

constexpr int tile_tokens = 16;
constexpr int head_packs = head_width / pack_size;
constexpr int head_steps = head_width / 16;
// With more warps on a multiprocessor, the kernels run out of registers and slow down.
constexpr int most_warps = 6;
constexpr int blocks_each = 2;
constexpr float score_scale = 0.125f;
// This also turns the scores into exponents of 2.
constexpr float exponent_scale = score_scale * 1.44269504f;

// The thread holds this row of a tile and the one 8 below it.
__device__ int own_row() { return threadIdx.x % 32 / 4; }
// Of every 8 columns, the thread holds this one and the next.
__device__ int own_column() { return threadIdx.x % 4 * 2; }

// 16 tokens of a head, as the left operand of a product.
struct Operand {
  uint4 steps[head_steps];
};

// The sums for 16 x 16 scores, and for 16 tokens of a head.
struct Scores {
  float4 halves[2];
};
struct Sums {
  float4 packs[head_packs];
};

// The job as this block sees it. Only `Packed` jobs pay for samples of any length, and for dropout.
template <bool Packed>
struct Block : Attention {
  int first_token;
  int length;
  DropoutMask mask;

  __device__ explicit Block(const Attention& job)
      : Attention(job), mask(Packed ? job.dropout : Dropout()) {
    const int sample = blockIdx.x / heads;
    first_token = Packed ? starts[sample] : sample * tokens;
    length = Packed ? starts[sample + 1] - first_token : tokens;
  }

  __device__ float kept(int query, int key) const {
    return Packed ? mask.factor((blockIdx.x * tokens + query) * tokens + key) : 1;
  }

  // Returns the factors of the thread's four weights in 16 x 8 scores that start at these tokens.
  template <bool RowsAreKeys = false>
  __device__ float4 kept_of(int first_row, int first_column) const {
    const int row = first_row + own_row(), column = first_column + own_column();
    const auto at = [&](int down, int across) {
      return RowsAreKeys ? kept(column + across, row + down) : kept(row + down, column + across);
    };
    return {at(0, 0), at(0, 1), at(8, 0), at(8, 1)};
  }
};

// This block's head in an array that has `parts` matrices side by side.
struct Head {
  unsigned* words;
  int stride;
  int tokens;

  template <class Job>
  __device__ Head(const Job& job, const void* array, int parts, int part)
      : stride(parts * job.heads * head_width / 2), tokens(job.length) {
    const int head = blockIdx.x % job.heads;
    words = static_cast<unsigned*>(const_cast<void*>(array)) + job.first_token * stride +
            (part * job.heads + head) * head_width / 2;
  }

  // Tokens beyond the end repeat the last one. Their results are never stored.
  __device__ Operand read(int tile) const {
    const int token = tile * tile_tokens + own_row();
    const unsigned* upper = words + min(token, tokens - 1) * stride + own_column() / 2;
    const unsigned* lower = words + min(token + 8, tokens - 1) * stride + own_column() / 2;
    Operand operand;
#pragma unroll
    for (int step = 0; step < head_steps; ++step) {
      operand.steps[step] = {__ldg(upper + 8 * step), __ldg(lower + 8 * step),
                             __ldg(upper + 8 * step + 4), __ldg(lower + 8 * step + 4)};
    }
    return operand;
  }

  // The factors are those of the thread's two rows.
  template <class Type>
  __device__ void write(int tile, const Sums& sums, float2 factors) const {
    const int token = tile * tile_tokens + own_row();
    const bool is_odd = threadIdx.x % 2;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float factor = half ? factors.y : factors.x;
      const auto word = [&](const float4& sum) {
        return half ? Type::narrow(sum.z * factor, sum.w * factor)
                    : Type::narrow(sum.x * factor, sum.y * factor);
      };
      unsigned* row = words + (token + 8 * half) * stride;
#pragma unroll
      for (int pack = 0; pack < head_packs; pack += 2) {
        // Neighbours swap a word, so that the four threads of a row fill a whole 32-byte sector.
        const unsigned left = word(sums.packs[pack]), right = word(sums.packs[pack + 1]);
        const unsigned swapped = __shfl_xor_sync(~0u, is_odd ? left : right, 1);
        if (token + 8 * half >= tokens) continue;
        *reinterpret_cast<uint2*>(row + 4 * (pack + is_odd) + (threadIdx.x & 2)) =
            is_odd ? uint2{swapped, right} : uint2{left, swapped};
      }
    }
  }
};

// A whole head in shared memory, padded with zeros to whole tiles.
struct SharedHead {
  Pack* packs;

  // The packs of a token are shuffled, so that 8 tokens lie in different banks.
  __device__ Pack& at(int token, int pack) const {
    return packs[token * head_packs + (pack ^ token % 8)];
  }

  __device__ void start_fill(const Head& head, int tiles) const {
    for (int index = threadIdx.x; index < tiles * tile_tokens * head_packs; index += blockDim.x) {
      const int token = index / head_packs, pack = index % head_packs;
      start_copy(at(token, pack), head.words,
                 token < head.tokens ? token * head.stride / 4 + pack : -1);
    }
  }

  // Returns `left` times the transpose of a tile.
  template <class Type>
  __device__ Scores scores(const Operand& left, int tile) const {
    const unsigned lane = threadIdx.x % 32, row = lane % 8 + lane / 16 * 8;
    const SharedHead part{packs + tile * tile_tokens * head_packs};
    Scores result = {};
#pragma unroll
    for (int step = 0; step < head_steps; ++step) {
      const uint4 right = load_matrices(part.at(row, 2 * step + lane / 8 % 2));
      multiply_add<Type>(left.steps[step], {right.x, right.y}, result.halves[0]);
      multiply_add<Type>(left.steps[step], {right.z, right.w}, result.halves[1]);
    }
    return result;
  }

  // Adds `weights` times a tile to `sums`.
  template <class Type>
  __device__ void add_weighted(const Scores& weights, int tile, Sums& sums) const {
    const float4 &a = weights.halves[0], &b = weights.halves[1];
    const uint4 left = {Type::narrow(a.x, a.y), Type::narrow(a.z, a.w), Type::narrow(b.x, b.y),
                        Type::narrow(b.z, b.w)};
    const unsigned lane = threadIdx.x % 32;
    const SharedHead part{packs + tile * tile_tokens * head_packs};
#pragma unroll
    for (int step = 0; step < head_steps; ++step) {
      const uint4 right = load_transposed(part.at(lane % 16, 2 * step + lane / 16));
      multiply_add<Type>(left, {right.x, right.y}, sums.packs[2 * step]);
      multiply_add<Type>(left, {right.z, right.w}, sums.packs[2 * step + 1]);
    }
  }
};

// The block's shared memory: two heads, and two floats for each token.
struct Staged {
  int tiles;
  SharedHead first;
  SharedHead second;
  float2* notes;

  __device__ Staged(const Head& one, const Head& other)
      : tiles(divide_up(one.tokens, tile_tokens)) {
    extern __shared__ Pack memory[];
    const int packs = tiles * tile_tokens * head_packs;
    first = {memory};
    second = {memory + packs};
    notes = reinterpret_cast<float2*>(memory + 2 * packs);
    first.start_fill(one, tiles);
    second.start_fill(other, tiles);
  }

  __device__ void wait() const {
    finish_copies();
    __syncthreads();
  }
};

// These two combine the four threads that hold a row.
__device__ float row_max(float value) {
  value = fmaxf(value, __shfl_xor_sync(~0u, value, 1));
  return fmaxf(value, __shfl_xor_sync(~0u, value, 2));
}

__device__ float row_sum(float value) {
  value += __shfl_xor_sync(~0u, value, 1);
  return value + __shfl_xor_sync(~0u, value, 2);
}

// A softmax that takes its scores in parts, and rescales what it has when the maximum rises.
struct RunningSoftmax {
  float2 peak = {-INFINITY, -INFINITY};
  float2 total = {0, 0};
  Sums output = {};

  template <class Type, int Tiles, bool Last, class Job>
  __device__ void add(const Job& job, int query_tile, const Operand& queries, const Staged& staged,
                      int first) {
    Scores scores[Tiles];
    float2 top = peak;
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      scores[tile] = staged.first.scores<Type>(queries, first + tile);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float4& s = scores[tile].halves[half];
        const int key = (first + tile) * tile_tokens + 8 * half + own_column();
        if (Last && key >= job.length) s.x = s.z = -INFINITY;
        if (Last && key + 1 >= job.length) s.y = s.w = -INFINITY;
        top = {fmaxf(top.x, fmaxf(s.x, s.y)), fmaxf(top.y, fmaxf(s.z, s.w))};
      }
    }
    top = {row_max(top.x), row_max(top.y)};
    const float2 fade = {fast_exp2((peak.x - top.x) * exponent_scale),
                         fast_exp2((peak.y - top.y) * exponent_scale)};
    peak = top;
    total = {total.x * fade.x, total.y * fade.y};
#pragma unroll
    for (float4& sum : output.packs) {
      sum = {sum.x * fade.x, sum.y * fade.x, sum.z * fade.y, sum.w * fade.y};
    }
    const auto weight = [](float score, float highest) {
      return fast_exp2(fmaf(score, exponent_scale, -highest * exponent_scale));
    };
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float4& s = scores[tile].halves[half];
        s = {weight(s.x, top.x), weight(s.y, top.x), weight(s.z, top.y), weight(s.w, top.y)};
        total = {total.x + s.x + s.y, total.y + s.z + s.w};
        const float4 kept =
            job.kept_of(query_tile * tile_tokens, (first + tile) * tile_tokens + 8 * half);
        s = {s.x * kept.x, s.y * kept.y, s.z * kept.z, s.w * kept.w};
      }
      staged.second.add_weighted<Type>(scores[tile], first + tile, output);
    }
  }
};

// Stores a value for each of the thread's two tokens.
template <class Job>
__device__ void note_tokens(const Job& job, float* array, int tile, float2 values) {
  const int token = tile * tile_tokens + own_row();
  if (own_column() != 0) return;
  if (token < job.length) array[blockIdx.x * job.tokens + token] = values.x;
  if (token + 8 < job.length) array[blockIdx.x * job.tokens + token + 8] = values.y;
}

template <class Type, bool Packed>
__global__ void __launch_bounds__(32 * most_warps, blocks_each) attention_kernel(Attention given) {
  const Block<Packed> job(given);
  const Staged staged({job, job.qkv, 3, 1}, {job, job.qkv, 3, 2});
  staged.wait();
  for (int tile = threadIdx.x / 32; tile < staged.tiles; tile += blockDim.x / 32) {
    const Operand queries = Head(job, job.qkv, 3, 0).read(tile);
    RunningSoftmax softmax;
    int keys = 0;
    for (; keys + 4 < staged.tiles; keys += 4)
      softmax.add<Type, 4, false>(job, tile, queries, staged, keys);
    for (; keys < staged.tiles; ++keys)
      softmax.add<Type, 1, true>(job, tile, queries, staged, keys);
    const float2 total = {row_sum(softmax.total.x), row_sum(softmax.total.y)};
    Head(job, job.output, 1, 0).write<Type>(tile, softmax.output, {1 / total.x, 1 / total.y});
    note_tokens(job, job.log_sums, tile,
                {fmaf(softmax.peak.x, exponent_scale, __log2f(total.x)),
                 fmaf(softmax.peak.y, exponent_scale, __log2f(total.y))});
  }
}

// Turns a score into its softmax weight, and that weight's gradient into the score's. `note` holds
// the query's log_sum, and the dot product of its output with that output's gradient. `kept` is
// dropout's factor.
__device__ void through_softmax(float2 note, float kept, float& score, float& gradient) {
  // The limit keeps the weight of a padded key finite.
  const float weight = fast_exp2(fminf(fmaf(score, exponent_scale, -note.x), 0));
  gradient = weight * (gradient * kept - note.y);
  score = weight * kept;
}

template <class Type>
__device__ float2 row_dots(const Operand& left, const Operand& right) {
  const auto dot = [](unsigned one, unsigned other) {
    const float2 a = Type::widen(one), b = Type::widen(other);
    return fmaf(a.x, b.x, a.y * b.y);
  };
  float2 dots = {0, 0};
#pragma unroll
  for (int step = 0; step < head_steps; ++step) {
    const uint4 &a = left.steps[step], &b = right.steps[step];
    dots = {dots.x + dot(a.x, b.x) + dot(a.z, b.z), dots.y + dot(a.y, b.y) + dot(a.w, b.w)};
  }
  return {row_sum(dots.x), row_sum(dots.y)};
}

template <class Type, bool Packed>
__global__ void __launch_bounds__(32 * most_warps, blocks_each)
    attention_query_kernel(Attention given, const void* gradient, float* all_dots, void* result) {
  const Block<Packed> job(given);
  const Staged staged({job, job.qkv, 3, 1}, {job, job.qkv, 3, 2});
  staged.wait();
  for (int tile = threadIdx.x / 32; tile < staged.tiles; tile += blockDim.x / 32) {
    const Operand queries = Head(job, job.qkv, 3, 0).read(tile);
    const Operand incoming = Head(job, gradient, 1, 0).read(tile);
    const float2 dots = row_dots<Type>(incoming, Head(job, job.output, 1, 0).read(tile));
    note_tokens(job, all_dots, tile, dots);
    const int token = tile * tile_tokens + own_row();
    const float* log_sums = job.log_sums + blockIdx.x * job.tokens;
    const float2 upper = {log_sums[min(token, job.length - 1)], dots.x};
    const float2 lower = {log_sums[min(token + 8, job.length - 1)], dots.y};
    Sums sums = {};
#pragma unroll 2
    for (int keys = 0; keys < staged.tiles; ++keys) {
      Scores scores = staged.first.scores<Type>(queries, keys);
      Scores of_scores = staged.second.scores<Type>(incoming, keys);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float4 &s = scores.halves[half], &g = of_scores.halves[half];
        const float4 kept = job.kept_of(tile * tile_tokens, keys * tile_tokens + 8 * half);
        through_softmax(upper, kept.x, s.x, g.x), through_softmax(upper, kept.y, s.y, g.y);
        through_softmax(lower, kept.z, s.z, g.z), through_softmax(lower, kept.w, s.w, g.w);
      }
      staged.first.add_weighted<Type>(of_scores, keys, sums);
    }
    Head(job, result, 3, 0).write<Type>(tile, sums, {score_scale, score_scale});
  }
}

// Here the scores are transposed: a warp's rows are keys, and its columns are queries.
template <class Type, bool Packed>
__global__ void __launch_bounds__(32 * most_warps, blocks_each)
    attention_key_kernel(Attention given, const void* gradient, const float* all_dots,
                         void* result) {
  const Block<Packed> job(given);
  const Staged staged({job, job.qkv, 3, 0}, {job, gradient, 1, 0});
  for (int token = threadIdx.x; token < staged.tiles * tile_tokens; token += blockDim.x) {
    const int index = blockIdx.x * job.tokens + token;
    staged.notes[token] =
        token < job.length ? float2{job.log_sums[index], all_dots[index]} : float2{0, 0};
  }
  staged.wait();
  for (int tile = threadIdx.x / 32; tile < staged.tiles; tile += blockDim.x / 32) {
    const Operand keys = Head(job, job.qkv, 3, 1).read(tile);
    const Operand values = Head(job, job.qkv, 3, 2).read(tile);
    Sums of_keys = {}, of_values = {};
#pragma unroll 2
    for (int queries = 0; queries < staged.tiles; ++queries) {
      Scores scores = staged.first.scores<Type>(keys, queries);
      Scores of_scores = staged.second.scores<Type>(values, queries);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float4 notes = *reinterpret_cast<const float4*>(staged.notes + queries * tile_tokens +
                                                              8 * half + own_column());
        const float2 left = {notes.x, notes.y}, right = {notes.z, notes.w};
        float4 &s = scores.halves[half], &g = of_scores.halves[half];
        const float4 kept =
            job.template kept_of<true>(tile * tile_tokens, queries * tile_tokens + 8 * half);
        through_softmax(left, kept.x, s.x, g.x), through_softmax(right, kept.y, s.y, g.y);
        through_softmax(left, kept.z, s.z, g.z), through_softmax(right, kept.w, s.w, g.w);
      }
      staged.second.add_weighted<Type>(scores, queries, of_values);
      staged.first.add_weighted<Type>(of_scores, queries, of_keys);
    }
    Head(job, result, 3, 1).write<Type>(tile, of_keys, {score_scale, score_scale});
    Head(job, result, 3, 2).write<Type>(tile, of_values, {1, 1});
  }
}

int64_t staged_bytes(int tokens) {
  return divide_up(tokens, tile_tokens) * tile_tokens *
         (2 * head_packs * sizeof(Pack) + sizeof(float2));
}

template <class Kernel, class... Arguments>
void launch_heads(Kernel kernel, const Attention& job, cudaStream_t stream, Arguments... more) {
  const int tiles = divide_up(job.tokens, tile_tokens), bytes = staged_bytes(job.tokens);
  // These are the fewest warps that need no more rounds than the most would.
  const int warps = divide_up(tiles, divide_up(tiles, most_warps));
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  kernel<<<job.samples * job.heads, 32 * warps, bytes, stream>>>(job, more...);
  check_launch("attention");
}

}  // namespace

bool has_attention_kernels(int tokens) {
  // Every card with the instructions gives a block this much.
  constexpr int most_bytes = 99 * 1024;
  return staged_bytes(tokens) <= most_bytes && has_sm80_code(attention_kernel<Fp16, false>);
}

void attend(const Attention& job, cudaStream_t stream) {
  with_type(job.dtype, [&](auto type) {
    using Type = decltype(type);
    launch_heads(job.starts ? attention_kernel<Type, true> : attention_kernel<Type, false>, job,
                 stream);
  });
}

void attend_backward(const Attention& job, const void* gradient, float* scratch, void* result,
                     cudaStream_t stream) {
  with_type(job.dtype, [&](auto type) {
    using Type = decltype(type);
    launch_heads(
        job.starts ? attention_query_kernel<Type, true> : attention_query_kernel<Type, false>, job,
        stream, gradient, scratch, result);
    launch_heads(job.starts ? attention_key_kernel<Type, true> : attention_key_kernel<Type, false>,
                 job, stream, gradient, scratch, result);
  });
}

}  // namespace ferry::kernels
