#include <ATen/ops/empty.h>

#include <ferry/loader/loader.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/gpu_reclaim.h>

#include "loader/host/jpegs.h"
#include "support/test.h"

using namespace ferry;

namespace {

// A loader with these options, beside one on the same GPU for which libjpeg decodes everything.
class BesideLibjpeg {
 public:
  BesideLibjpeg(const std::shared_ptr<test::Samples>& data, const LoaderOptions& options,
                Split split = Split::training)
      : loader(data, options, split, at::kCUDA), plain_(data, on_cpu(options), split, at::kCUDA) {}

  void compare_epochs(int count) {
    for (const int last = epoch_ + count; epoch_ < last; ++epoch_) {
      plain_.start(epoch_, 0);
      for (const Batch& batch : loader.epoch(epoch_)) {
        const Batch expected = *plain_.next();
        REQUIRE(batch.targets.equal(expected.targets));
        REQUIRE(batch.inputs.equal(expected.inputs));
        loader.settled();
      }
    }
  }

  Loader loader;

 private:
  static LoaderOptions on_cpu(LoaderOptions options) {
    options.cache = PixelCache::off;
    options.gpu_decode = GpuDecode::off;
    return options;
  }

  Loader plain_;
  int epoch_ = 0;
};

LoaderOptions always_on_gpu(int batch_size, int side, Crop crop, int channels = 3) {
  LoaderOptions options = test::fitted_options(batch_size, side, crop, channels);
  options.cache = PixelCache::off;
  options.gpu_decode = GpuDecode::always;
  options.max_unreadable = 1;
  return options;
}

}  // namespace

TEST_CASE("the GPU's decoder gives libjpeg's batches in every cache mode", "[gpu][jpeg]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  static const auto data = test::jpegs(48, 70, 500);
  data->key = "gpu decoder";
  const Split split = GENERATE(Split::training, Split::validation);
  LoaderOptions options = always_on_gpu(8, GENERATE(14, 100), Crop::random_resized, GENERATE(1, 3));
  using enum PixelCache;
  for (const PixelCache cache : {automatic, gpu, ram, disk, files, off}) {
    options.cache = cache;
    BesideLibjpeg both(data, options, split);
    both.compare_epochs(3);
    if (cache == off) CHECK(both.loader.times().decoded_on_gpu >= 3 * 48);
  }
}

TEST_CASE("damaged JPEGs give the same batches on both decoders", "[gpu][jpeg]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const auto data = std::make_shared<test::Samples>();
  for (uint64_t seed = 0; seed < 2048; ++seed) {
    data->add_file(test::damaged_jpeg(test::make_jpeg(test::ordinary_kind(seed, 65, 120)), seed));
  }
  for (const int side : {4, 8, 48}) {
    BesideLibjpeg both(data, always_on_gpu(128, side, Crop::random_resized));
    both.compare_epochs(1);
    CHECK(both.loader.times().decoded_on_gpu > 1000);
  }
}

TEST_CASE("real JPEGs give the same crops on both decoders", "[gpu][jpeg]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const auto data = std::make_shared<test::Samples>();
  for (const std::string& file :
       test::real_jpegs(GENERATE("photos.tar", "imagenette.tar", "formats.tar.gz"))) {
    data->add_file(file);
  }
  SKIP_UNLESS(data->size() > 0, "needs the real photos");
  // No file is left over at the end of an epoch.
  const int batch_size = data->size() < 50 ? static_cast<int>(data->size()) : 50;
  REQUIRE(data->size() % batch_size == 0);
  for (const int side : {32, 224}) {
    BesideLibjpeg both(data, always_on_gpu(batch_size, side, Crop::random_resized));
    both.compare_epochs(2);
    CHECK(both.loader.times().decoded_on_gpu > std::ssize(data->records));
  }
}

TEST_CASE("the GPU's cache gives its memory back, and no batch changes", "[gpu][jpeg]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const auto data = test::jpegs(1, 900, 1000);
  data->records.resize(48, data->records[0]);
  LoaderOptions options = always_on_gpu(8, 224, Crop::random_resized);
  options.cache = PixelCache::gpu;
  BesideLibjpeg both(data, options);
  both.compare_epochs(3);
  REQUIRE(both.loader.cache_use().gpu == 48);
  const uint64_t left = gpu_memory_left(at::kCUDA);
  CHECK(ferry::detail::reclaim_gpu_memory());
  CHECK(both.loader.cache_use().gpu < 48);
  CHECK(gpu_memory_left(at::kCUDA) >= left + (16 << 20));
  both.compare_epochs(1);
  while (both.loader.release_gpu_memory() > 0) both.compare_epochs(1);
  CHECK(both.loader.cache_use().gpu == 0);
}
