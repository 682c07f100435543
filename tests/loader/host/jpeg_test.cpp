#include <chrono>
#include <thread>

#include "loader/host/consumer.h"
#include "loader/host/jpegs.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::test;

namespace {

double gib_of(double bytes) { return bytes / (1 << 30); }

// Each has 120,000 bytes of pixels, and about 9,000 when packed.
std::shared_ptr<Samples> photos(size_t count) {
  auto samples = std::make_shared<Samples>();
  for (size_t i = 0; i < count; ++i) samples->add_file(make_jpeg({{200, 200}, 3, 2, 2, 40}, i));
  return samples;
}

std::vector<Taken> by_libjpeg(const std::shared_ptr<Samples>& data, LoaderOptions options,
                              int epochs, Split split = Split::training) {
  options.cache = PixelCache::off;
  std::vector<Taken> batches = run_epochs(data, options, epochs, split);
  data->reads = 0;
  return batches;
}

}  // namespace

TEST_CASE("no choice of decoder or cache changes a batch of JPEGs") {
  const auto data = jpegs(20, 70, 260);
  data->add_file(make_jpeg({.size = {90, 80}, .progressive = true}));
  data->add_file(make_jpeg({.size = {90, 80}}).substr(0, 900));
  data->add_file(make_jpeg({.size = {40, 40}}));
  data->add_file(make_jpeg({.size = {1400, 1200}, .quality = 10}));
  const Crop crop = GENERATE(Crop::random_resized, Crop::padded, Crop::letterbox, Crop::scaled);
  const Split split = GENERATE(Split::training, Split::validation);
  if (crop == Crop::scaled && split == Split::validation) return;
  LoaderOptions options = fitted_options(8, 16, crop);
  options.max_unreadable = 0.1;
  const std::vector<Taken> expected = by_libjpeg(data, options, 3, split);

  using enum PixelCache;
  for (const PixelCache cache : {automatic, gpu, ram, disk, files, off}) {
    for (const GpuDecode decode : {GpuDecode::automatic, GpuDecode::always, GpuDecode::off}) {
      CAPTURE(crop, split, cache, decode);
      data->key = "decoders " + std::to_string(static_cast<int>(decode));
      options.cache = cache;
      options.gpu_decode = decode;
      Feed feed(data, options, split, Delivery::planned);
      CHECK((Consumer(feed, 100'000).epochs(3) == expected));
      CHECK(feed.skipped_files().size() == 1);
      if (decode == GpuDecode::off) CHECK(feed.times().decoded_on_gpu == 0);
      if (decode == GpuDecode::always && cache == off) CHECK(feed.times().decoded_on_gpu >= 50);
    }
  }
}

TEST_CASE("very large crops are decoded in several rounds, and resized at once") {
  const auto data = std::make_shared<Samples>();
  data->add_file(make_jpeg({.size = {2400, 2000}, .across = 1, .down = 1, .quality = 5}));
  data->records.resize(6, data->records[0]);
  LoaderOptions options = fitted_options(6, 16, Crop::random_resized);
  options.augment.crop_scale = {0.8, 1};
  options.full_resolution = true;
  options.cache = PixelCache::off;
  options.prefetch = 0;
  Feed feed(data, options, Split::training, Delivery::planned);
  CHECK((Consumer(feed).epochs(1) == by_libjpeg(data, options, 1)));
  CHECK(feed.times().decoded_on_gpu == 6);
}

TEST_CASE("with only files kept, each is read once, with a GPU or without") {
  const Delivery delivery = GENERATE(Delivery::planned, Delivery::rendered);
  const auto data = photos(24);
  LoaderOptions options = fitted_options(8, 64, Crop::random_resized);
  options.prefetch = 0;
  const std::vector<Taken> expected = by_libjpeg(data, options, 3);
  options.cache = PixelCache::files;
  options.workers = 1;
  Feed feed(data, options, Split::training, delivery);
  CHECK((Consumer(feed, 100'000).epochs(3) == expected));
  const CacheUse use = feed.store().use();
  CHECK(data->reads == 24);
  CHECK(use.gpu_files + use.ram_files == 24);
  CHECK((use.gpu_files > 0) == (delivery == Delivery::planned));
}

TEST_CASE("pixels get only the memory that is left once every file has a place") {
  const auto data = photos(80);
  LoaderOptions options = fitted_options(4, 64, Crop::random_resized);
  options.prefetch = 0;
  const std::vector<Taken> expected = by_libjpeg(data, options, 3);
  options.cache_ram_gib = gib_of(2'000'000);
  Feed feed(data, options, Split::training, Delivery::planned);
  CHECK((Consumer(feed, 1'000'000).epochs(3) == expected));
  const CacheUse use = feed.store().use();
  CHECK(use.gpu + use.ram >= 16);
  CHECK(use.gpu + use.ram + use.gpu_files + use.ram_files >= 72);
}

TEST_CASE("what the GPU decodes comes back to RAM or to the disk") {
  const auto data = photos(16);
  data->key = "returned";
  LoaderOptions options = fitted_options(4, 64, Crop::random_resized);
  options.prefetch = 0;
  const std::vector<Taken> expected = by_libjpeg(data, options, 2);
  options.cache = GENERATE(PixelCache::ram, PixelCache::disk);
  Feed feed(data, options, Split::training, Delivery::planned);
  Consumer consumer(feed);
  std::vector<Taken> found = consumer.epochs(1);
  CHECK(comes_true([&] { return feed.store().use().ram + feed.store().use().disk == 16; }));
  for (const Taken& batch : consumer.epochs(1)) found.push_back(batch);
  CHECK((found == expected));
  CHECK(feed.times().decoded_on_gpu == 16);
  CHECK(data->reads == 16);
}

TEST_CASE("while the consumer gets ready JPEGs are packed, to become pixels later") {
  const auto data = photos(40);
  LoaderOptions options = fitted_options(4, 64, Crop::random_resized);
  options.prefetch = 2;
  options.cache_ram_gib = 0.5;
  const std::vector<Taken> expected = by_libjpeg(data, options, 3);
  Feed feed(data, options, Split::training, Delivery::planned);
  CHECK(comes_true([&] { return feed.store().use().ram_files == 40; }));
  CHECK((Consumer(feed, 1 << 30).epochs(3) == expected));
  CHECK(feed.store().use().gpu == 40);
  CHECK(data->reads == 40);
}

TEST_CASE("a small dataset is decoded once, while the consumer gets ready") {
  const auto data = photos(40);
  LoaderOptions options = fitted_options(4, 64, Crop::random_resized);
  const std::vector<Taken> expected = by_libjpeg(data, options, 3);
  options.cache_ram_gib = 2;
  Feed feed(data, options, Split::training, Delivery::planned);
  CHECK(comes_true([&] { return feed.store().use().ram == 40; }));
  CHECK((Consumer(feed, 1 << 30).epochs(3) == expected));
  CHECK(feed.store().use().gpu == 40);
  CHECK(feed.times().decoded_on_gpu == 0);
  CHECK(data->reads == 40);
}

TEST_CASE("the GPU decodes only while the CPU is behind") {
  LoaderOptions options = fitted_options(4, 16, Crop::random_resized);
  options.cache = PixelCache::off;
  options.prefetch = 2;
  options.workers = 1;
  const auto data = jpegs(40);
  std::atomic<bool> is_slow = false;
  data->before_read = [&](size_t) {
    if (is_slow) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  };
  Feed feed(data, options, Split::training, Delivery::planned);
  Consumer consumer(feed);
  for (size_t batch = 0; batch < 10; ++batch) {
    REQUIRE(comes_true([&] { return data->reads >= 4 * (batch + 2); }));
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    consumer.take();
  }
  const int64_t at_ease = feed.times().decoded_on_gpu;
  // The first batches are made before the consumer's pace is known.
  CHECK(at_ease <= 24);
  is_slow = true;
  consumer.epochs(1);
  CHECK(feed.times().decoded_on_gpu - at_ease >= 20);
}

TEST_CASE("batches stay the same when the GPU's cache is given back") {
  const auto data = photos(24);
  LoaderOptions options = fitted_options(4, 64, Crop::random_resized);
  const std::vector<Taken> expected = by_libjpeg(data, options, 4);
  options.cache = GENERATE(PixelCache::gpu, PixelCache::files);
  Feed feed(data, options, Split::training, Delivery::planned);
  Consumer consumer(feed, 1 << 30);
  std::vector<Taken> found = consumer.epochs(3);
  CHECK(feed.store().use().gpu + feed.store().use().gpu_files > 0);
  consumer.give_back();
  for (const Taken& batch : consumer.epochs(1)) found.push_back(batch);
  CHECK((found == expected));
  CHECK(feed.store().use().gpu + feed.store().use().gpu_files == 0);
}
