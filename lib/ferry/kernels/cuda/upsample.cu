#include <ferry/kernels/cuda/packs.cuh>

namespace ferry::kernels {
namespace {

__global__ void upsample_concat_kernel(Extent fine, int coarse_packs, const void* coarse,
                                       const void* skip, void* result) {
  const int skip_packs = fine.channels / pack_size, packs = coarse_packs + skip_packs;
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int pixel = index / packs, pack = index % packs;
  const int line = pixel / fine.width, image = line / fine.height;
  if (image >= fine.images) return;
  const int coarse_line = image * divide_up(fine.height, 2) + line % fine.height / 2;
  const int coarse_pixel = coarse_line * divide_up(fine.width, 2) + pixel % fine.width / 2;
  store(result, index,
        pack < coarse_packs ? load(coarse, coarse_pixel * coarse_packs + pack)
                            : load(skip, pixel * skip_packs + pack - coarse_packs));
}

// A thread takes one pack of the 2 x 2 pixels that a coarse pixel covers.
template <class Type>
__global__ void split_gradient_kernel(Extent fine, int coarse_packs, const void* gradient,
                                      void* coarse, void* skip) {
  const int skip_packs = fine.channels / pack_size, packs = coarse_packs + skip_packs;
  const int height = divide_up(fine.height, 2), width = divide_up(fine.width, 2);
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int coarse_pixel = index / packs, pack = index % packs;
  const int image = coarse_pixel / width / height;
  if (image >= fine.images) return;
  int pixels[4];
  Pack loaded[4];
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const int y = coarse_pixel / width % height * 2 + corner / 2,
              x = coarse_pixel % width * 2 + corner % 2;
    pixels[corner] =
        y < fine.height && x < fine.width ? (image * fine.height + y) * fine.width + x : -1;
    loaded[corner] =
        pixels[corner] < 0 ? Pack{} : load_last(gradient, pixels[corner] * packs + pack);
  }
  Floats sum = {};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const Floats values = unpack<Type>(loaded[corner]);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) sum[i] += values[i];
    if (pack >= coarse_packs && pixels[corner] >= 0)
      store(skip, pixels[corner] * skip_packs + pack - coarse_packs, loaded[corner]);
  }
  if (pack < coarse_packs) store(coarse, coarse_pixel * coarse_packs + pack, repack<Type>(sum));
}

}  // namespace

void upsample_concat(const Extent& fine, int coarse_channels, const void* coarse, const void* skip,
                     void* result, cudaStream_t stream) {
  const int packs = fine.rows() * ((coarse_channels + fine.channels) / pack_size);
  upsample_concat_kernel<<<divide_up(packs, sweep_threads), sweep_threads, 0, stream>>>(
      fine, coarse_channels / pack_size, coarse, skip, result);
  check_launch("upsample_concat");
}

void split_upsampled_gradient(const Extent& fine, int coarse_channels, const void* gradient,
                              void* coarse, void* skip, cudaStream_t stream) {
  const int pixels = fine.images * divide_up(fine.height, 2) * divide_up(fine.width, 2);
  const int blocks =
      divide_up(pixels * ((coarse_channels + fine.channels) / pack_size), sweep_threads);
  with_type(fine.dtype, [&](auto type) {
    split_gradient_kernel<decltype(type)><<<blocks, sweep_threads, 0, stream>>>(
        fine, coarse_channels / pack_size, gradient, coarse, skip);
  });
  check_launch("split_upsampled_gradient");
}

}  // namespace ferry::kernels
