#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <future>
#include <thread>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/platform/cache_store.h>
#include <ferry/staging/speed.h>

#include "data/fixtures.h"
#include "platform/captured.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::test;
namespace fs = std::filesystem;

namespace {

constexpr int kFiles = 120;
constexpr long kBytes = 20000;
constexpr const char* kNoFuse = "needs the slowmount program and the right to mount with FUSE";

struct Photos : Sandbox {
  explicit Photos(int files = kFiles, size_t bytes = kBytes) { add_photos(files, bytes); }
  uint64_t truth() const { return read_all(open_source(options())); }
  SourceOptions staged() const { return {.root = data(), .val_fraction = 0, .stage = Stage::ext4}; }
};

// The message of an Error that is no InputError.
std::string failure_of(const std::function<void()>& action) {
  try {
    input_error_of(action);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

void overwrite(const fs::path& file, long offset, const std::string& bytes) {
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(offset) << bytes;
}

}  // namespace

TEST_CASE("slowness goes by the mount's type, not by its place") {
  const Captured tree(kDriveC + std::string("81 523 8:113 / /mnt/d rw - ext4 /dev/sdh1 rw\n"
                                            "82 523 0:90 / /home rw - nfs4 server:/home rw\n"
                                            "83 523 0:91 / /fast rw - fuse.bindfs /x rw"));
  tree.write("fast/a.jpg", "");
  CHECK(judge_speed("/mnt/c/cats", tree.mounts()).slow);
  CHECK(judge_speed("/home/u/cats", tree.mounts()).slow);
  CHECK_FALSE(judge_speed("/mnt/d/cats", tree.mounts()).slow);
  CHECK_FALSE(judge_speed("/fast", tree.mounts()).slow);
}

TEST_CASE("later epochs ask nothing of a slow drive, and a second run reads no content") {
  const Photos photos;
  const SlowDrive drive(photos);
  SKIP_UNLESS(drive, kNoFuse);
  for (int run = 0; run < 2; ++run) {
    const Source source = open_source(drive.options());
    CHECK(source.stage != "off");
    CHECK(read_all(source) == photos.truth());
    const SlowDrive::Counts after_first_epoch = drive.counts();
    CHECK(read_all(source) == photos.truth());
    CHECK(drive.counts() == after_first_epoch);
    CHECK(after_first_epoch.reads == kFiles);
    CHECK(after_first_epoch.bytes_read == kFiles * kBytes);
  }
}

TEST_CASE("a slow drive is found behind symlinks inside a local folder") {
  const Photos photos(8);
  const SlowDrive drive(photos);
  SKIP_UNLESS(drive, kNoFuse);
  photos.write("local/a/1.jpg", "x");
  photos.write("local/b/1.jpg", "x");
  const auto [target, link] =
      GENERATE(table<std::string, std::string>({{"c1", "c"}, {"c1/1.jpg", "b/2.jpg"}}));
  CHECK(open_source({.root = photos / "local"}).stage == "off");
  fs::create_symlink(drive.path() / target, photos / "local" / link);
  CHECK(open_source({.root = photos / "local"}).stage != "off");
}

TEST_CASE("added, removed and edited files are noticed, and only they are copied") {
  const Photos photos;
  const SlowDrive drive(photos);
  SKIP_UNLESS(drive, kNoFuse);
  std::vector<uint64_t> versions;
  {
    const Source source = open_source(drive.options());
    read_all(source);
    versions = {source.train->version(0), source.train->version(1)};
  }
  // The edit keeps both the size and the date.
  const fs::path edited = photos.data() / "c0/0.jpg";
  const fs::file_time_type date = fs::last_write_time(edited);
  overwrite(edited, 100, "edited");
  fs::last_write_time(edited, date);
  fs::remove(photos.data() / "c1/1.jpg");
  photos.write("data/c2/new.jpg", "12345");
  // Longer than the kernel keeps this drive's attributes.
  std::this_thread::sleep_for(std::chrono::milliseconds(30));

  const long before = drive.counts().bytes_read;
  const Source source = open_source(drive.options());
  CHECK(read_all(source) == photos.truth());
  CHECK(drive.counts().bytes_read - before == kBytes + 5);
  CHECK(source.train->version(0) != versions[0]);
  CHECK(source.train->version(1) == versions[1]);
}

TEST_CASE("copying follows the order that the loader announces") {
  const Photos photos(400, 100);
  const SlowDrive drive(photos);
  SKIP_UNLESS(drive, kNoFuse);
  SourceOptions options = drive.options();
  options.stage_threads = 1;
  const Source source = open_source(options);
  const std::vector<uint32_t> order{399, 7, 250, 123, 42, 300, 1, 200};
  source.train->will_read(order);
  const long wanted = drive.counts().reads + static_cast<long>(order.size()) + 2;
  REQUIRE(comes_true([&] { return drive.counts().reads >= std::min(wanted, 400L); }));
  // Whatever has not been copied by now cannot be read any more.
  Record record;
  for (const uint32_t index : order)
    fs::remove(photos.data() / fs::relative(source.train->name(index), drive.path()));
  for (const uint32_t index : order) CHECK_NOTHROW(source.train->read(index, record));
}

TEST_CASE("two runs share one copy") {
  const Photos photos;
  const SlowDrive drive(photos);
  SKIP_UNLESS(drive, kNoFuse);
  const auto run = [&] { return read_all(open_source(drive.options())); };
  std::future<uint64_t> other = std::async(std::launch::async, run);
  CHECK(run() == photos.truth());
  CHECK(other.get() == photos.truth());
  CHECK(drive.counts().reads == kFiles);
}

TEST_CASE("passing read errors are retried, staged or not") {
  const Photos photos(40, 300000);
  const SlowDrive drive(photos, GENERATE(2, 7));
  SKIP_UNLESS(drive, kNoFuse);
  SourceOptions options = drive.options();
  options.stage = GENERATE(Stage::automatic, Stage::off);
  CHECK(read_all(open_source(options)) == photos.truth());
}

TEST_CASE("a drive that fails for good is no mere unreadable sample") {
  const Photos photos(20);
  const SlowDrive drive(photos, 1);
  SKIP_UNLESS(drive, kNoFuse);
  const Source source = open_source(drive.options());
  Record record;
  CHECK_CONTAINS(failure_of([&] { source.train->read(0, record); }), "keeps failing");
}

TEST_CASE("a vanished drive stops a run only if the run still needs it") {
  const Photos photos;
  SlowDrive drive(photos);
  SKIP_UNLESS(drive, kNoFuse);
  const Source staged = open_source(drive.options());
  const Source direct = open_source({.root = drive.path(), .stage = Stage::off});
  read_all(staged);
  drive.unplug();
  CHECK(read_all(staged) == photos.truth());
  CHECK_CONTAINS(failure_of([&] { read_all(direct); }), "drive is no longer there");
}

TEST_CASE("a file that vanishes is no mere unreadable sample") {
  const Photos photos(8);
  SourceOptions options = photos.options();
  options.stage = GENERATE(Stage::off, Stage::ext4);
  // No copy fits, so the file is needed from its folder.
  setenv("FERRY_CACHE_LIMIT", "0", 1);
  const Source source = open_source(options);
  const std::string file = source.train->name(3);
  fs::remove(file);
  Record record;
  CHECK(failure_of([&] { source.train->read(3, record); }) ==
        file + " was moved or deleted during the run");
}

TEST_CASE("a tar that is rewritten while it is read in place is named") {
  const Photos photos(8, 100);
  const fs::path tar = photos / "photos.tar";
  const auto pack = [&](const std::string& folders) {
    const std::string command = "tar cf " + tar.string() + " -C " + photos.data().string() + " ";
    REQUIRE(std::system((command + folders).c_str()) == 0);  // NOLINT(bugprone-command-processor)
  };
  pack("c0 c1 c2 c3");
  const fs::file_time_type date = fs::last_write_time(tar) - std::chrono::hours(1);
  fs::last_write_time(tar, date);
  const Source source = open_source({.root = tar, .val_fraction = 0});
  if (GENERATE(false, true)) {
    read_all(source);
    // Once a file has been read, only its content counts.
    fs::permissions(tar, fs::perms::owner_all);
    CHECK(read_all(source) == photos.truth());
  }
  // Longer than a step of the clock for file times.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  pack("c3 c2 c1 c0");
  fs::last_write_time(tar, date);
  CHECK(failure_of([&] { read_all(source); }) == tar.string() + " was changed during the run");
}

TEST_CASE("what fits under the cap is staged, and the log says so") {
  const Photos photos;
  setenv("FERRY_CACHE_LIMIT", "1M", 1);
  const std::string log =
      photos.log_of([&] { CHECK(read_all(open_source(photos.staged())) == photos.truth()); });
  CHECK_CONTAINS(std::string_view{log}, "of 120 files");
  CHECK_CONTAINS(std::string_view{log}, "FERRY_CACHE_LIMIT");
  const uint64_t bytes = CacheStore::on_disk().list().at(0).bytes;
  CHECK(bytes > 900 << 10);
  CHECK(bytes <= (1 << 20) + 8192);
}

TEST_CASE("a disk that others fill during staging costs only speed") {
  const Photos photos(600, 5000);
  const SlowDrive drive(photos);
  const SmallDisk disk(photos / "cache", 16 << 10);
  SKIP_UNLESS(drive && disk, "needs the right to mount");
  SourceOptions options = drive.options();
  options.stage_threads = 1;
  const std::string log = photos.log_of([&] {
    const Source source = open_source(options);
    std::ofstream(photos / "cache/filler") << std::string(16 << 20, 'x');
    CHECK(read_all(source) == photos.truth());
  });
  CHECK_CONTAINS(std::string_view{log}, "The rest are read from");

  // With no room even for an entry, memory serves.
  fs::remove_all(photos / "cache/data");
  std::ofstream(photos / "cache/more") << std::string(16 << 20, 'x');
  CHECK_CONTAINS(photos.log_of([&] { CHECK(read_all(open_source(options)) == photos.truth()); }),
                 "/dev/shm/ferry-");
}

TEST_CASE("a damaged pack is mended, never believed") {
  const Photos photos;
  read_all(open_source(photos.staged()));
  const fs::path entry = photos.entry();
  SECTION("content") { overwrite(entry / "data", 50000, "oops"); }
  SECTION("lost content") { fs::resize_file(entry / "data", 30000); }
  SECTION("records") { overwrite(entry / "index", 80, std::string(70, '\x7F')); }
  SECTION("a torn record") { fs::resize_file(entry / "index", 1000); }
  SECTION("another format") { overwrite(entry / "index", 27, "9"); }
  SECTION("a huge index") { fs::resize_file(entry / "index", uint64_t{1} << 40); }
  CHECK(read_all(open_source(photos.staged())) == photos.truth());
  CHECK_CONTAINS(photos.log_of([&] { read_all(open_source(photos.staged())); }),
                 "0 files copied (0 B), 120 already");
}

TEST_CASE("a staged file is found again whatever bytes its name has") {
  const Photos photos(4);
  photos.add({"c0/\xFF\x80.jpg", "c1/\n\x1B[2J\r .jpg"});
  CHECK(read_all(open_source(photos.staged())) == photos.truth());
  CHECK_CONTAINS(photos.log_of([&] { read_all(open_source(photos.staged())); }),
                 "0 files copied (0 B), 6 already");
}

TEST_CASE("the space of removed files is given back") {
  const Photos photos;
  read_all(open_source(photos.staged()));
  fs::remove_all(photos.data() / "c0");
  fs::remove_all(photos.data() / "c1");
  CHECK_CONTAINS(
      photos.log_of([&] { CHECK(read_all(open_source(photos.staged())) == photos.truth()); }),
      "60 already current");
  CHECK(CacheStore::on_disk().list().at(0).bytes < kFiles * kBytes * 2 / 3);
}

TEST_CASE("staging leaves its copies out of the page cache") {
  const Photos photos;
  SKIP_UNLESS(MountTable().find(photos.path()).kind == MountKind::local,
              "the temporary folder is not on a disk");
  {
    const Source source = open_source(photos.staged());
    for (size_t index = 0; index < source.train->size(); ++index) source.train->version(index);
  }
  const FileDescriptor data(open((photos.entry() / "data").c_str(), O_RDONLY));
  void* const mapped = mmap(nullptr, kFiles * kBytes, PROT_READ, MAP_SHARED, data.get(), 0);
  std::vector<unsigned char> pages(kFiles * kBytes / 4096 + 1);
  REQUIRE(mincore(mapped, kFiles * kBytes, pages.data()) == 0);
  munmap(mapped, kFiles * kBytes);
  CHECK(std::count(pages.begin(), pages.end(), 1) < 10);
}
