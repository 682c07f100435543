#include <ferry/kernels/jpeg.h>

namespace ferry::kernels {
namespace {

using jpeg::ListedJob;

constexpr int kRunThreads = ListedJob::kRunsPerGroup;
constexpr int kTile = ListedJob::kTileSide;
constexpr int kTileThreadRows = 4;

// Images differ in size, so the blocks of a grid are numbered through all the jobs.
template <int32_t ListedJob::* Before>
__device__ const ListedJob& job_of_block(const jpeg::JobList& list) {
  int first = 0;
  for (int count = list.count; count > 1;) {
    const int half = count / 2;
    if (list.jobs[first + half].*Before <= static_cast<int>(blockIdx.x)) first += half;
    count -= half;
  }
  return list.jobs[first];
}

// A thread takes one run from its bits to its samples, so no coefficient leaves the chip. The
// threads of a warp meet after each block, and are always on the same component.
__global__ void __launch_bounds__(kRunThreads, 4) jpeg_runs_kernel(jpeg::JobList list) {
  __shared__ jpeg::Tables tables;
  __shared__ jpeg::Pair pairs[jpeg::kCoefficients / 2][kRunThreads];
  const ListedJob& job = job_of_block<&ListedJob::groups_before>(list);
  tables.fill(*job.file, threadIdx.x, kRunThreads);
  for (auto& row : pairs) row[threadIdx.x] = {};
  __syncthreads();
  const int run = (blockIdx.x - job.groups_before) * kRunThreads + threadIdx.x;
  if (run < job.run_count())
    jpeg::decode_run<kRunThreads>(job, tables, run, &pairs[0][threadIdx.x]);
}

__global__ void __launch_bounds__(kTile* kTileThreadRows) jpeg_pixels_kernel(jpeg::JobList list) {
  const ListedJob& listed = job_of_block<&ListedJob::tiles_before>(list);
  const jpeg::Job job = listed;
  const int tile = blockIdx.x - listed.tiles_before;
  const int across = jpeg::divide_up(job.width, kTile);
  const int x = tile % across * kTile + threadIdx.x;
  const int top = tile / across * kTile;
  if (x >= job.width) return;
  for (int y = top + threadIdx.y; y < min(top + kTile, job.height); y += kTileThreadRows) {
    jpeg::make_pixel(job, x, y);
  }
}

__global__ void __launch_bounds__(kTile* kTileThreadRows) jpeg_resize_kernel(jpeg::JobList list) {
  const ListedJob& job = list.jobs[blockIdx.z];
  const int width = list.resized_width;
  const int height = list.resized_height;
  const int x = blockIdx.x * kTile + threadIdx.x;
  const int top = blockIdx.y * kTile;
  if (job.resized == nullptr || x >= width) return;
  const Taps columns = taps_at(job.resize.x, job.resize.flip_x ? width - 1 - x : x);
  for (int y = top + threadIdx.y; y < min(top + kTile, height); y += kTileThreadRows) {
    const Taps rows = taps_at(job.resize.y, job.resize.flip_y ? height - 1 - y : y);
    for (int c = 0; c < job.channels; ++c) {
      int32_t value[1];
      resample_pixel<1>(job.pixels + c, job.width * job.channels, job.channels, columns, rows,
                        value);
      job.resized[(y * width + x) * job.channels + c] = value[0];
    }
  }
}

}  // namespace

void decode_jpegs(const jpeg::JobList& list, cudaStream_t stream) {
  const dim3 tile(kTile, kTileThreadRows);
  jpeg_runs_kernel<<<list.groups, kRunThreads, 0, stream>>>(list);
  jpeg_pixels_kernel<<<list.tiles, tile, 0, stream>>>(list);
  if (list.resized_width > 0) {
    const dim3 grid(jpeg::divide_up(list.resized_width, kTile),
                    jpeg::divide_up(list.resized_height, kTile), list.count);
    jpeg_resize_kernel<<<grid, tile, 0, stream>>>(list);
  }
  check_launch("JPEG decoding");
}

}  // namespace ferry::kernels
