#include <ferry/doctor/disk_bench.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <future>
#include <memory>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/locations.h>
#include <ferry/base/log.h>
#include <ferry/base/random.h>
#include <ferry/base/stop.h>
#include <ferry/base/stopwatch.h>
#include <ferry/base/text.h>
#include <ferry/doctor/detail/scratch.h>
#include <ferry/doctor/detail/survey.h>
#include <ferry/doctor/detail/table.h>
#include <ferry/platform/disk.h>

namespace ferry::doctor {
namespace fs = std::filesystem;
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kBlock = 1 << 20;
constexpr size_t kMostBlocks = 256;
constexpr size_t kFewestBlocks = 16;
// An ImageNet photo.
constexpr size_t kUsualFileBytes = 108 << 10;
constexpr size_t kMostSmallFiles = 1000;
constexpr int kThreads = 16;

// Aligned for O_DIRECT, and random so that no disk compresses it.
struct alignas(kPage) Block {
  Block() {
    KeyedRandom random({});
    for (uint64_t& word : words) word = random.next();
  }
  std::array<uint64_t, kBlock / sizeof(uint64_t)> words;
};

class UncachedFile {
 public:
  UncachedFile(const fs::path& path, int flags)
      : path_(path), file_(open(path.c_str(), flags | O_CLOEXEC | O_DIRECT, 0600)) {
    if (!file_ && errno == EINVAL) {
      file_ = FileDescriptor(open(path.c_str(), flags | O_CLOEXEC, 0600));
      if (file_) posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);
    }
    if (!file_) throw_file_error(flags == O_RDONLY ? "read" : "write", path, errno);
  }

  size_t read(Block& block, size_t bytes, size_t offset) const {
    const ssize_t got = pread(file_.get(), &block, bytes, static_cast<off_t>(offset));
    if (got < 0) throw_file_error("read", path_, errno);
    return got;
  }

  void write(const Block& block, size_t bytes, size_t offset) const {
    const ssize_t put = pwrite(file_.get(), &block, bytes, static_cast<off_t>(offset));
    if (put != static_cast<ssize_t>(bytes))
      throw_file_error("write", path_, put < 0 ? errno : ENOSPC);
  }

  void sync() const { fsync(file_.get()); }

 private:
  fs::path path_;
  FileDescriptor file_;
};

uint64_t size_of(const fs::path& file) {
  struct stat status{};
  return stat(file.c_str(), &status) == 0 ? status.st_size : 0;
}

// One disk's tests.
class DiskTester {
 public:
  DiskTester(double seconds, size_t small_bytes, std::map<DiskTest, double>& rates)
      : seconds_(seconds), small_bytes_(small_bytes), rates_(rates) {}

  // Reads will use these rather than the files that the write tests leave.
  void use_files(const std::vector<fs::path>& files) {
    small_ = files;
    KeyedRandom({}).shuffle(std::span(small_));
    for (size_t at = 0; at < std::min<size_t>(small_.size(), 100); ++at) {
      if (size_of(small_[at]) >= kFewestBlocks * kBlock) large_ = small_[at];
    }
  }

  void test_writes(const fs::path& scratch) {
    std::vector<fs::path> made;
    const size_t most_files = std::min(kMostSmallFiles, kMostBlocks * kBlock / small_bytes_);
    rates_[DiskTest::small_write] = rate(most_files, [&](size_t index) {
      made.push_back(scratch / fmt::format("{}.bin", index));
      UncachedFile(made.back(), O_WRONLY | O_CREAT).write(*block_, small_bytes_, 0);
    });
    if (small_.empty()) small_ = std::move(made);

    const fs::path large = scratch / "large.bin";
    const UncachedFile file(large, O_WRONLY | O_CREAT);
    const auto sync = [&] { file.sync(); };
    rates_[DiskTest::sequential_write] =
        rate(kMostBlocks, [&](size_t index) { file.write(*block_, kBlock, index * kBlock); }, sync);
    const size_t pages = size_of(large) / kPage;
    rates_[DiskTest::random_write] = rate(
        pages, [&](size_t) { file.write(*block_, kPage, random_.below(pages) * kPage); }, sync);
    if (large_.empty()) large_ = large;
  }

  void test_reads() {
    if (small_.empty()) return;
    rates_[DiskTest::stat] = rate(small_.size(), [&](size_t index) { size_of(small_[index]); });
    rates_[DiskTest::small_read] = read_small_files(1);
    rates_[DiskTest::small_read_parallel] = read_small_files(kThreads);
    rates_[DiskTest::random_read] = read_random_pages();
    if (large_.empty()) return;
    const UncachedFile file(large_, O_RDONLY);
    rates_[DiskTest::sequential_read] = rate(size_of(large_) / kBlock, [&](size_t index) {
      file.read(*block_, kBlock, index * kBlock);
    });
  }

 private:
  // Operations a second, over at least one and at most `most`.
  double rate(size_t most, const std::function<void(size_t)>& operation,
              const std::function<void()>& finish = {}) const {
    const Stopwatch clock;
    size_t done = 0;
    do {
      throw_if_stopped();
      operation(done++);
    } while (done < most && clock.seconds() < seconds_);
    if (finish) finish();
    return static_cast<double>(done) / clock.seconds();
  }

  double read_small_files(int threads) {
    std::vector<Block> blocks(threads);
    std::vector<std::future<double>> readers;
    readers.reserve(threads);
    for (Block& block : blocks) {
      readers.push_back(std::async(std::launch::async, [this, &block] {
        return rate(SIZE_MAX, [&](size_t) {
          // Of a file that is not small, only its first block.
          UncachedFile(small_[next_small_++ % small_.size()], O_RDONLY).read(block, kBlock, 0);
        });
      }));
    }
    double total = 0;
    for (auto& reader : readers) total += reader.get();
    return total;
  }

  double read_random_pages() {
    std::vector<std::pair<UncachedFile, size_t>> files;
    for (const fs::path& path : large_.empty() ? small_ : std::vector{large_}) {
      files.emplace_back(UncachedFile(path, O_RDONLY), std::max<size_t>(1, size_of(path) / kPage));
      if (files.size() == 200) break;
    }
    return rate(SIZE_MAX, [&](size_t) {
      const auto& [file, pages] = files[random_.below(files.size())];
      file.read(*block_, kPage, random_.below(pages) * kPage);
    });
  }

  const double seconds_;
  const size_t small_bytes_;
  std::map<DiskTest, double>& rates_;
  std::vector<fs::path> small_;
  fs::path large_;
  std::atomic<size_t> next_small_ = 0;
  std::unique_ptr<Block> block_ = std::make_unique<Block>();
  KeyedRandom random_{1};
};

fs::path choose_scratch(const DiskBenchOptions& options, const MountTable& mounts) {
  fs::path folder = mounts.machine().resolve(options.folder);
  const Mount& mount = mounts.find(folder);
  std::error_code ignored;
  const bool is_empty = fs::is_directory(folder) && fs::is_empty(folder, ignored);
  if (!options.scratch.empty()) {
    const fs::path chosen = mounts.machine().resolve(options.scratch);
    const char* hint = "give --scratch an existing folder on the same drive, outside any dataset";
    if (!fs::is_directory(chosen, ignored) || &mounts.find(chosen) != &mount) {
      throw InputError(
          fmt::format("{} is no folder on the same mount as {}", chosen.string(), folder.string()),
          hint);
    }
    if (is_within(chosen, folder) && !is_empty) {
      throw InputError(
          fmt::format("{} is inside {}, which is only read", chosen.string(), folder.string()),
          hint);
    }
    return chosen;
  }
  if (is_empty && access(folder.c_str(), W_OK) == 0) return folder;
  for (const fs::path& place : {cache_folder(), fs::path("/var/tmp"), fs::path("/tmp"),
                                fs::path("/dev/shm"), mount.point / "Windows/Temp"}) {
    if (&mounts.find(place) == &mount && access(place.c_str(), W_OK) == 0) return place;
  }
  return {};
}

void run_tests(DiskSpeeds& speeds, const std::vector<fs::path>& files, size_t small_bytes,
               double seconds) {
  log::info(fmt::format("timing {} ({})", speeds.folder.string(), speeds.mount));
  DiskTester tester(seconds, small_bytes, speeds.rates);
  tester.use_files(files);
  if (!speeds.scratch.empty() && disk_space(speeds.scratch).usable() < 2 * kMostBlocks * kBlock) {
    log::warn(fmt::format("{} is too full for the write tests", speeds.scratch.string()));
    speeds.scratch.clear();
  }
  std::optional<Scratch> scratch;
  if (!speeds.scratch.empty()) tester.test_writes(scratch.emplace(speeds.scratch).path());
  try {
    tester.test_reads();
  } catch (const InputError& error) {
    log::warn(fmt::format("the read tests ended early: {}", error.what()));
  }
}

}  // namespace

DiskBench bench_disk(const DiskBenchOptions& options) {
  if (access(options.folder.c_str(), R_OK) != 0) throw_file_error("read", options.folder, errno);
  const MountTable mounts;
  const fs::path cache = cache_folder();
  DiskBench bench{.folder = {options.folder, mounts.find(options.folder).describe(),
                             choose_scratch(options, mounts)},
                  .cache = {cache, mounts.find(cache).describe(), cache}};
  const Survey found = survey(options.folder, 4 * options.seconds);
  const uint64_t mean = found.files.empty() ? kUsualFileBytes : found.mean_bytes();
  bench.small_file_bytes = std::clamp<uint64_t>((mean + kPage - 1) / kPage * kPage, kPage, kBlock);
  run_tests(bench.folder, found.files, bench.small_file_bytes, options.seconds);
  run_tests(bench.cache, {}, bench.small_file_bytes, options.seconds);
  return bench;
}

std::string to_text(const DiskBench& bench) {
  const std::vector<std::pair<DiskTest, std::string>> tests{
      {DiskTest::stat, "stat, calls/s"},
      {DiskTest::small_read, "read small files, files/s"},
      {DiskTest::small_read_parallel, fmt::format("the same from {} threads, files/s", kThreads)},
      {DiskTest::small_write, "write small files, files/s"},
      {DiskTest::sequential_read, "sequential read, MiB/s"},
      {DiskTest::sequential_write, "sequential write, MiB/s"},
      {DiskTest::random_read, "random 4K read, calls/s"},
      {DiskTest::random_write, "random 4K write, calls/s"}};
  std::vector<Row> rows{{"test", "folder", "cache", "cache / folder"}};
  for (const auto& [test, title] : tests) {
    Row& row = rows.emplace_back(Row{title});
    for (const DiskSpeeds* speeds : {&bench.folder, &bench.cache}) {
      row.push_back(speeds->rates.contains(test) ? human_count(std::llround(speeds->rates.at(test)))
                                                 : "-");
    }
    const bool both = bench.folder.rates.contains(test) && bench.cache.rates.contains(test);
    row.push_back(
        both ? fmt::format("{:.2f}x", bench.cache.rates.at(test) / bench.folder.rates.at(test))
             : "-");
  }
  return fmt::format(
      "folder: {} on {}\ncache:  {} on {}\nsmall files have {}; {}\n\n{}",
      bench.folder.folder.string(), bench.folder.mount, bench.cache.folder.string(),
      bench.cache.mount, human_bytes(bench.small_file_bytes),
      bench.folder.scratch.empty()
          ? "the folder was only read (--scratch names a place to write on its drive)"
          : "the folder's write tests ran in " + bench.folder.scratch.string(),
      format_table(rows, 1));
}

}  // namespace ferry::doctor
