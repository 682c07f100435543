#include <filesystem>
#include <fstream>
#include <thread>

#include <ferry/loader/host/shared_cache.h>
#include <ferry/platform/cache_store.h>

#include "loader/host/consumer.h"
#include "loader/host/datasets.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::test;
namespace fs = std::filesystem;

namespace {

constexpr double kGibPerByte = 1.0 / (1 << 30);

// A dataset in the disk cache, from a run that has ended.
struct Stored {
  explicit Stored(const std::string& key) {
    data->key = key;
    options.cache = PixelCache::disk;
    options.prefetch = 0;
    expected = run_epochs(data, options, 2);
    folder = CacheStore::on_disk().list().at(0).folder;
  }
  ~Stored() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  // Of the dataset, by a new run, which must give the same batches.
  size_t count_reads() const {
    data->reads = 0;
    CHECK(run_epochs(data, options, 2) == expected);
    return data->reads;
  }

  std::shared_ptr<Samples> data = noise(24, 20, 50);
  LoaderOptions options = fitted_options(8, 16, Crop::random_resized);
  std::vector<Taken> expected;
  fs::path folder;
};

void flip_bit(const fs::path& path, int offset) {
  std::fstream file(path);
  const int byte = file.seekg(offset).get();
  file.seekp(offset).put(static_cast<char>(byte ^ 1));
}

}  // namespace

TEST_CASE("a loader that inherits samples and a used ring gives the same batches") {
  const auto data = noise(24, 20, 50);
  LoaderOptions options = fitted_options(8, 16, Crop::random_resized);
  options.cache = PixelCache::ram;
  const std::vector<Taken> expected = run_epochs(data, options, 2);
  options.shared_cache = std::make_shared<detail::SharedCache>();
  data->reads = 0;
  for (int trial = 0; trial < 3; ++trial) CHECK(run_epochs(data, options, 2) == expected);
  CHECK(data->reads == 24);
}

TEST_CASE("a sample that two batches want at the same time is read once") {
  const auto data = noise(4, 20, 50);
  data->key = "wanted twice";
  LoaderOptions options = fitted_options(4, 16, Crop::random_resized);
  const std::vector<Taken> expected = run_epochs(data, options, 4);
  // The workers start on later epochs while the first is still being read.
  data->before_read = [](size_t) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); };
  options.workers = 12;
  options.prefetch = 3;
  options.cache = GENERATE(PixelCache::ram, PixelCache::disk);
  data->reads = 0;
  CHECK(run_epochs(data, options, 4) == expected);
  CHECK(data->reads == 4);
}

TEST_CASE("a read that fails does not hold up the other batches that want its sample") {
  const auto data = noise(1, 8, 8);
  LoaderOptions options = fitted_options(1, 8, Crop::padded);
  options.prefetch = 3;
  data->before_read = [](size_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    throw std::runtime_error("the drive has gone");
  };
  const Feed feed(data, options, Split::training, Delivery::rendered);
  CHECK(comes_true([&] { return data->reads == 3; }));
}

TEST_CASE("a ring is lent again only when it is idle, and idle rings of other sizes are freed") {
  detail::SharedCache cache;
  auto first = cache.ring_memory(4096);
  const std::weak_ptr watched = first;
  CHECK(cache.ring_memory(4096) != first);
  const auto* address = first.get();
  first.reset();
  CHECK(cache.ring_memory(4096).get() == address);
  CHECK(cache.ring_memory(8192)->size() == 8192);
  CHECK(watched.expired());
}

TEST_CASE("every cache mode gives the same batches, and reads each sample once") {
  const auto data = noise(32, 20, 200);
  const Crop crop = GENERATE(Crop::random_resized, Crop::padded, Crop::none);
  const Delivery delivery = GENERATE(Delivery::rendered, Delivery::planned);
  data->key = "modes " + std::to_string(static_cast<int>(delivery));
  LoaderOptions options = fitted_options(8, 14, crop);
  options.prefetch = 0;
  options.cache = PixelCache::off;
  const auto expected = run_epochs(data, options, 3);
  CHECK(data->reads == 3 * 32);

  for (const PixelCache cache :
       {PixelCache::automatic, PixelCache::gpu, PixelCache::ram, PixelCache::disk}) {
    options.cache = cache;
    data->reads = 0;
    Feed feed(data, options, Split::training, delivery);
    CHECK(Consumer(feed, 1 << 30).epochs(3) == expected);
    CHECK(data->reads == 32);
  }
}

TEST_CASE("what does not fit one tier goes to the next, and the rest is decoded") {
  const auto data = noise(40, 30, 30);
  data->key = GENERATE("", "mixed");
  LoaderOptions options = fitted_options(4, 16, Crop::random_resized);
  const auto expected = run_epochs(data, options, 4);
  options.prefetch = 0;
  options.cache_ram_gib = 10.5 * 2700 * kGibPerByte;
  Feed feed(data, options, Split::training, Delivery::planned);
  Consumer consumer(feed, 12 * 2700);
  CHECK(consumer.epochs(4) == expected);
  const CacheUse use = feed.store().use();
  CHECK(use.gpu == 12);
  CHECK(use.ram == 10);
  CHECK(use.disk == (data->key.empty() ? 0 : 18));
  data->reads = 0;
  consumer.epochs(1);
  CHECK(static_cast<int64_t>(data->reads) == 18 - use.disk);
}

TEST_CASE("while the consumer gets ready the epoch is decoded, to move to the GPU later") {
  const auto data = noise(200, 20, 30);
  LoaderOptions options = fitted_options(4, 16, Crop::random_resized);
  const auto expected = run_epochs(data, options, 2);
  options.prefetch = 2;
  data->reads = 0;
  Feed feed(data, options, Split::training, Delivery::planned);
  CHECK(comes_true([&] { return feed.store().use().ram == 200; }));
  CHECK(Consumer(feed, 1 << 30).epochs(2) == expected);
  CHECK(feed.store().use().gpu == 200);
  CHECK(data->reads == 200);
}

TEST_CASE("releasing memory halves the cache and changes no batch") {
  // Four blocks of RAM.
  const auto data = std::make_shared<Samples>();
  data->records.assign(12, noise(1, 1800, 1800)->records[0]);
  LoaderOptions options = fitted_options(4, 8, Crop::random_resized);
  options.augment.crop_scale = {0.01, 0.02};
  options.full_resolution = true;
  options.prefetch = 0;
  Feed feed(data, options, Split::training, Delivery::rendered);
  Consumer consumer(feed);
  const auto expected = consumer.epochs(1);
  CHECK(feed.store().release_memory() == 64 << 20);
  feed.seek({0, 0});
  CHECK(consumer.epochs(1) == expected);
  CHECK(feed.store().use().ram == 6);
}

TEST_CASE("images larger than a page of the ring arrive whole") {
  const auto data = noise(2, 1300, 1400);
  LoaderOptions options = fitted_options(2, 8, Crop::random_resized);
  options.augment.crop_scale = {0.9, 1};
  options.full_resolution = true;
  options.prefetch = 0;
  Feed feed(data, options, Split::training, Delivery::planned);
  CHECK(Consumer(feed, GENERATE(0, 1 << 30)).epochs(2) == run_epochs(data, options, 2));
}

TEST_CASE("a later run reads from the disk cache all but what was edited") {
  Stored stored("later");
  CHECK(stored.count_reads() == 0);
  stored.data->edited = 5;
  stored.data->records[5].bytes.assign(stored.data->records[5].bytes.size(), 9);
  LoaderOptions uncached = stored.options;
  uncached.cache = PixelCache::off;
  stored.expected = run_epochs(stored.data, uncached, 2);
  CHECK(stored.count_reads() == 1);
}

TEST_CASE("a damaged disk cache is made again") {
  const Stored stored("damaged");
  SECTION("pixels cut short") { fs::resize_file(stored.folder / "pixels", 1000); }
  SECTION("no index") { fs::remove(stored.folder / "index"); }
  SECTION("index cut short") { fs::resize_file(stored.folder / "index", 100); }
  SECTION("index changed") { std::fstream(stored.folder / "index").seekp(40) << "xx"; }
  CHECK(stored.count_reads() == 24);
  CHECK(stored.count_reads() == 0);
}

TEST_CASE("a damaged image in the disk cache is decoded again, and no other") {
  Stored stored("one damaged");
  // Every row is read for this crop.
  stored.options.augment.crop = Crop::none;
  stored.expected = run_epochs(stored.data, stored.options, 2);
  const fs::path pixels = CacheStore::on_disk().list().at(0).folder / "pixels";
  flip_bit(pixels, GENERATE(0, 50, 9000));
  CHECK(stored.count_reads() == 1);
  CHECK(stored.count_reads() == 0);
  fs::remove_all(pixels.parent_path());
}

TEST_CASE("pixels that are damaged after they were checked are noticed too") {
  const Stored stored("damaged later");
  Feed feed(stored.data, stored.options, Split::training, Delivery::rendered);
  // Only a file that has been left alone for this long is checked less often.
  std::this_thread::sleep_for(std::chrono::milliseconds(2100));
  Consumer consumer(feed);
  stored.data->reads = 0;
  CHECK(consumer.epochs(2) == stored.expected);
  CHECK(stored.data->reads == 0);
  const fs::path pixels = stored.folder / "pixels";
  std::fstream(pixels) << std::string(fs::file_size(pixels), '\0');
  feed.seek({0, 0});
  CHECK(consumer.epochs(2) == stored.expected);
  CHECK(stored.data->reads == 24);
}

TEST_CASE("a run whose cache was deleted leaves the next run's cache alone") {
  const Stored stored("deleted");
  fs::remove_all(stored.folder);
  {
    Feed old(stored.data, stored.options, Split::training, Delivery::rendered);
    Consumer(old).take();
    fs::remove_all(stored.folder);
    CHECK(stored.count_reads() == 24);
  }
  CHECK(stored.count_reads() == 0);
}

TEST_CASE("two runs share the disk cache") {
  const Stored stored("shared");
  Feed other(stored.data, stored.options, Split::training, Delivery::rendered);
  CHECK(stored.count_reads() == 0);
  CHECK(Consumer(other).epochs(2) == stored.expected);
}
