#include <ATen/ops/empty.h>

#include <ferry/loader/loader.h>
#include <ferry/tensor/gpu.h>

#include "loader/host/datasets.h"
#include "support/test.h"

using namespace ferry;
using test::fitted_options;
using test::noise;

namespace {

// In grey levels, given the deviation of `fitted_options`.
at::Tensor levels_apart(const at::Tensor& left, const at::Tensor& right) {
  return left.cpu().to(at::kFloat).sub(right.cpu().to(at::kFloat)).abs().mul(255 * 0.25);
}

double farthest(const at::Tensor& left, const at::Tensor& right) {
  return levels_apart(left, right).max().item<double>();
}

std::vector<Batch> batches_of(Loader& loader, int epochs) {
  std::vector<Batch> batches;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) {
      batches.push_back(batch);
      loader.settled();
    }
  }
  return batches;
}

at::Tensor tensor_of(const Record& record) {
  at::Tensor image =
      at::empty({1, record.raw->height, record.raw->width, record.raw->channels}, at::kByte);
  std::ranges::copy(record.bytes, image.data_ptr<uint8_t>());
  return image;
}

struct Comparison {
  double farthest = 0;
  // Of the values, those more than a few levels apart.
  double share_far = 0;
  CacheUse use;
};

Comparison compare_devices(const std::shared_ptr<test::Samples>& data, const LoaderOptions& options,
                           Split split = Split::training, at::ScalarType dtype = at::kFloat) {
  // Only one loader at a time may write a dataset's pixels to disk.
  LoaderOptions uncached = options;
  uncached.cache = PixelCache::off;
  Loader on_cpu(data, uncached, split, at::kCPU);
  Loader on_gpu(data, options, split, at::kCUDA, dtype);
  const std::vector<Batch> expected = batches_of(on_cpu, 4);
  const std::vector<Batch> found = batches_of(on_gpu, 4);
  REQUIRE(found.size() == expected.size());
  CHECK(on_gpu.pinned() == options.pin_memory);
  Comparison result{.use = on_gpu.cache_use()};
  for (size_t i = 0; i < found.size(); ++i) {
    REQUIRE(found[i].inputs.is_cuda());
    REQUIRE(found[i].inputs.scalar_type() == dtype);
    REQUIRE(found[i].inputs.is_contiguous(at::MemoryFormat::ChannelsLast));
    REQUIRE(found[i].targets.cpu().equal(expected[i].targets));
    if (options.augment.mixes()) {
      REQUIRE(found[i].mixed_targets.cpu().equal(expected[i].mixed_targets));
      REQUIRE(found[i].mixed_share.cpu().equal(expected[i].mixed_share));
    }
    const at::Tensor apart = levels_apart(found[i].inputs, expected[i].inputs);
    result.farthest = std::max(result.farthest, apart.max().item<double>());
    result.share_far += apart.gt(4).to(at::kFloat).mean().item<double>() / found.size();
  }
  return result;
}

}  // namespace

TEST_CASE("a batch holds the normalised pixels and labels of its samples") {
  const auto data = noise(10, 16, 16);
  LoaderOptions options = fitted_options(4, 16, Crop::padded);
  options.mean = std::vector{0.1, 0.2, 0.3};
  Loader loader(data, options, Split::validation, at::kCPU);
  int64_t index = 0;
  for (const Batch& batch : loader.epoch(0)) {
    CHECK(batch.inputs.is_contiguous(at::MemoryFormat::ChannelsLast));
    CHECK_FALSE(batch.mixed_targets.defined());
    for (int64_t row = 0; row < batch.size(); ++row, ++index) {
      CHECK(batch.targets[row].item<int64_t>() == index);
      CHECK(loader.last_samples()[row] == index);
      const uint8_t byte = data->records[index].bytes[(5 * 16 + 9) * 3 + 2];
      CHECK(batch.inputs[row][2][5][9].item<double>() ==
            Approx((byte / 255.0 - 0.3) / 0.25).margin(1e-5));
      const at::Tensor alone =
          normalize_images(tensor_of(data->records[index]), *options.mean, {0.25}, at::kFloat);
      CHECK(alone[0].equal(batch.inputs[row]));
    }
  }
  CHECK(index == 10);
  CHECK_FALSE(loader.next().has_value());
}

TEST_CASE("starting anywhere gives the batches of an unbroken run") {
  const at::Device device = gpu_available() ? at::kCUDA : at::kCPU;
  const auto data = noise(26, 20, 40);
  const LoaderOptions options = fitted_options(8, 16, Crop::random_resized);
  Loader unbroken(data, options, Split::training, device);
  const std::vector<Batch> expected = batches_of(unbroken, 3);
  REQUIRE(expected.size() == 9);

  Loader resumed(data, options, Split::training, device);
  for (const int first : {7, 1, 2, 0}) {
    resumed.start(first / 3, first % 3);
    CHECK(resumed.next()->inputs.equal(expected[first].inputs));
  }
  resumed.start(0, 3);
  CHECK_FALSE(resumed.next().has_value());
  CHECK_THROWS(resumed.start(0, 4));
}

TEST_CASE("validation passes over a batch with nothing readable") {
  const auto data = noise(6, 16, 16);
  data->spoil(2);
  data->spoil(3);
  LoaderOptions options = fitted_options(2, 16, Crop::padded);
  options.max_unreadable = 0.5;
  Loader loader(data, options, Split::validation, at::kCPU);
  const std::vector<Batch> batches = batches_of(loader, 2);
  REQUIRE(batches.size() == 4);
  CHECK(batches[3].targets[0].item<int64_t>() == 4);
  CHECK(loader.skipped_files().size() == 2);
}

TEST_CASE("MixUp and CutMix take the stated share from the stated partner") {
  const bool cut = GENERATE(false, true);
  const auto data = noise(32, 16, 16);
  LoaderOptions options = fitted_options(4, 16, Crop::padded);
  Loader plain_loader(data, options, Split::training, at::kCPU);
  (cut ? options.augment.cutmix : options.augment.mixup) = 1;
  Loader mixing_loader(data, options, Split::training, at::kCPU);
  for (const Batch& mixed : mixing_loader.epoch(0)) {
    const Batch plain = *plain_loader.next();
    const at::Tensor partners = plain.inputs.roll(1, 0);
    const auto share = mixed.mixed_share[3].item<double>();
    CHECK(mixed.targets.equal(plain.targets));
    CHECK(mixed.mixed_targets.equal(plain.targets.roll(1, 0)));
    if (cut) {
      const at::Tensor changed = mixed.inputs.ne(plain.inputs).any(1, true).any(0, true);
      CHECK(changed.to(at::kFloat).mean().item<double>() == Approx(share).margin(0.02));
      CHECK(mixed.inputs.equal(partners.where(changed, plain.inputs)));
    } else {
      CHECK(farthest(mixed.inputs, plain.inputs.mul(1 - share).add(partners, share)) < 1e-3);
    }
  }
}

TEST_CASE("random erasing zeroes a part of each image") {
  LoaderOptions options = fitted_options(16, 32, Crop::center);
  options.augment.erase = 1;
  Loader loader(noise(16, 32, 32), options, Split::training, at::kCPU);
  const at::Tensor erased = loader.next()->inputs.eq(0).to(at::kFloat).mean({1, 2, 3});
  CHECK(erased.min().item<double>() > 0.01);
  CHECK(erased.max().item<double>() < 0.36);
}

TEST_CASE("with masks, the targets are each pixel's class") {
  const auto data = test::scenes(3, 40, 60);
  Loader loader(data, fitted_options(2, 32, Crop::scaled), Split::validation, at::kCPU);
  int64_t count = 0;
  for (const Batch& batch : loader.epoch(0)) {
    const at::Tensor mask = tensor_of(data->masks[count]).squeeze(3).to(at::kLong);
    CHECK(batch.targets.equal(mask.masked_fill(mask.eq(255), kIgnoredTarget)));
    CHECK(batch.inputs.equal(
        normalize_images(tensor_of(data->records[count]), {0.5}, {0.25}, at::kFloat)));
    ++count;
  }
  CHECK(count == 3);
}

TEST_CASE("letterboxing keeps the whole image, and pads its mask with ignored pixels") {
  LoaderOptions options = fitted_options(1, 32, Crop::letterbox);
  options.image_width = 80;
  const auto data = test::scenes(1, 32, 32);
  Loader loader(data, options, Split::validation, at::kCPU);
  const Batch batch = *loader.epoch(0).begin();
  REQUIRE(batch.inputs.sizes() == at::IntArrayRef{1, 3, 32, 80});
  const at::Tensor image = normalize_images(tensor_of(data->records[0]), {0.5}, {0.25}, at::kFloat);
  CHECK(batch.inputs.slice(3, 24, 56).equal(image));
  CHECK(batch.inputs.slice(3, 56).eq(-2).all().item<bool>());
  CHECK(batch.targets.slice(2, 0, 24).eq(kIgnoredTarget).all().item<bool>());
}

TEST_CASE("a mask follows its image through every crop and warp of an oblong") {
  LoaderOptions options =
      fitted_options(4, 32, GENERATE(Crop::random_resized, Crop::scaled, Crop::center, Crop::none));
  options.image_width = 56;
  options.augment.crop_scale = {0.5, 1};
  options.augment.rotate = 30;
  options.augment.translate = 0.1;
  Loader loader(test::scenes(8, 60, 90), options, Split::training, at::kCPU);
  for (const Batch& batch : loader.epoch(0)) {
    REQUIRE(batch.targets.sizes() == at::IntArrayRef{4, 32, 56});
    const at::Tensor shown = batch.inputs.select(1, 0).mul(0.25).add(0.5).mul(255).div(40).floor();
    const at::Tensor agrees = shown.eq(batch.targets).masked_select(batch.targets.ge(0));
    CHECK(agrees.to(at::kFloat).mean().item<double>() > 0.8);
  }
}

TEST_CASE("images that are not square agree on the GPU", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  LoaderOptions options =
      fitted_options(8, 24, GENERATE(Crop::random_resized, Crop::letterbox, Crop::padded));
  options.image_width = GENERATE(15, 70);
  CHECK(compare_devices(test::scenes(20, 30, 90), options).farthest < 0.01);
  test::add_every_pixel_op(options.augment);
  options.augment.cutmix = 1;
  options.augment.erase = 0.5;
  CHECK(compare_devices(noise(20, 30, 90), options).share_far < 0.01);
}

TEST_CASE("masks agree on the GPU", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const int channels = GENERATE(1, 3);
  const auto data = test::scenes(12, 40, GENERATE(40, 90), channels);
  LoaderOptions options =
      fitted_options(4, 50, GENERATE(Crop::scaled, Crop::random_resized), channels);
  options.cache = GENERATE(PixelCache::automatic, PixelCache::off);
  options.augment.translate = 0.2;
  CHECK(compare_devices(data, options).farthest < 1e-3);
  CHECK(compare_devices(data, options, Split::validation).farthest < 1e-3);
}

TEST_CASE("every cache mode gives the CPU's pixels on the GPU", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const auto data = noise(48, 30, 150);
  data->key = "cache modes";
  LoaderOptions options =
      fitted_options(8, 45, GENERATE(Crop::random_resized, Crop::padded, Crop::none));
  options.cache = GENERATE(PixelCache::automatic, PixelCache::gpu, PixelCache::ram,
                           PixelCache::disk, PixelCache::off);
  options.augment.erase = options.augment.vertical_flip = 0.3;
  options.prefetch = 2;
  const Comparison result = compare_devices(data, options);
  CHECK(result.farthest < 1e-3);
  const bool on_gpu = options.cache == PixelCache::automatic || options.cache == PixelCache::gpu;
  CHECK(result.use.gpu + result.use.ram + result.use.disk ==
        (options.cache == PixelCache::off ? 0 : 48));
  CHECK((result.use.gpu > 0) == on_gpu);
}

TEST_CASE("a dataset that fits nowhere is spread over the tiers", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const auto data = noise(64, 80, 120);
  LoaderOptions options = fitted_options(8, 64, Crop::random_resized);
  options.cache_gpu_gib = options.cache_ram_gib = 0.0005;
  options.pin_memory = false;
  options.prefetch = GENERATE(0, 4);
  const Comparison result = compare_devices(data, options);
  CHECK(result.farthest < 1e-3);
  CHECK(result.use.ram > 0);
  CHECK(result.use.gpu + result.use.ram < 64);
}

TEST_CASE("images larger than a page of the ring reach the GPU", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  LoaderOptions options = fitted_options(2, 33, Crop::random_resized);
  options.full_resolution = true;
  options.augment.crop_scale = {0.9, 1};
  options.cache = GENERATE(PixelCache::gpu, PixelCache::ram);
  CHECK(compare_devices(noise(3, 1300, 1400), options).farthest < 1e-3);
}

TEST_CASE("validation and grey images agree on the GPU, in every type", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const auto data = noise(21, 20, 60, 1);
  data->spoil(4);
  LoaderOptions options = fitted_options(8, 28, Crop::random_resized, 1);
  options.max_unreadable = 0.1;
  const auto dtype = GENERATE(at::kFloat, at::kDouble, at::kHalf, at::kBFloat16);
  CHECK(compare_devices(data, options, Split::validation, dtype).farthest < 0.51);

  const at::Tensor image = tensor_of(noise(1, 30, 50)->records[0]).repeat({5, 1, 1, 1});
  const std::vector mean{0.4, 0.5, 0.6};
  CHECK(farthest(normalize_images(image.cuda(), mean, {0.25}, dtype),
                 normalize_images(image, mean, {0.25}, at::kFloat)) < 1.01);
}

TEST_CASE("mixing and pixel ops agree on the GPU", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const int channels = GENERATE(1, 3);
  const auto data = noise(64, 40, 90, channels);
  LoaderOptions options = fitted_options(16, 50, Crop::random_resized, channels);
  options.augment.erase = options.augment.mixup = options.augment.cutmix = 0.5;
  CHECK(compare_devices(data, options).farthest < 1e-3);
  // Fused multiply-adds round otherwise, which now and then moves a warp to the next pixel.
  test::add_every_pixel_op(options.augment);
  CHECK(compare_devices(data, options).share_far < 1e-3);
}
