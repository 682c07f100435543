#include <cmath>
#include <thread>

#include <ferry/base/files.h>
#include <ferry/doctor/bottleneck.h>
#include <ferry/doctor/detail/growth_watch.h>
#include <ferry/doctor/monitor.h>

#include "fixtures.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::doctor;

namespace {

// The warnings over an hour of that much memory, in MiB at each second.
int growth_warnings(const std::function<double(int)>& mib_at) {
  GrowthWatch watch;
  int warnings = 0;
  for (int second = 0; second < 3600; ++second) {
    const double seconds = second;
    const auto bytes = static_cast<uint64_t>(mib_at(second) * (1 << 20));
    if (watch.add(seconds, bytes)) ++warnings;
  }
  return warnings;
}

}  // namespace

TEST_CASE("the monitor reports what /proc says, since the last call") {
  const test::Tree tree("wsl2");
  tree.write("proc/stat", "cpu  100 0 100 700 100 0 0 0 50 0\n");
  tree.write("proc/vmstat", "pswpin 0\npswpout 0\n");
  tree.write("proc/self/status", "RssAnon:\t  102400 kB\nVmSwap:\t  1024 kB\n");
  Monitor monitor({.root = tree.path()});
  write_atomically(tree / "proc/stat", "cpu  400 0 100 1150 350 0 0 0 90 0\n");
  write_atomically(tree / "proc/vmstat", "pswpin 25600\npswpout 0\n");
  const Usage first = monitor.take_averages();
  CHECK(first.at("io_wait_fraction") == Approx(0.25));
  CHECK(first.at("ram_used_mib") == Approx(101));
  CHECK(first.at("ram_available_mib") == Approx(23410212 / 1024.0));
  CHECK(first.at("swap_in_mib_per_second") > 0);
  CHECK_FALSE(first.contains("gpu_busy_fraction"));
  CHECK(monitor.totals().at("swap_in_mib_per_second") > 0);
  CHECK(monitor.take_averages().at("swap_in_mib_per_second") == 0);
  CHECK(monitor.totals().at("swap_in_mib_per_second") == 0);
}

TEST_CASE("the monitor says when RAM is nearly exhausted, and when it no longer is") {
  const test::Tree tree("wsl2");
  const Monitor monitor({.period_seconds = 0.005, .root = tree.path()});
  CHECK_FALSE(monitor.memory_nearly_exhausted());
  write_atomically(tree / "proc/meminfo", "MemTotal: 8000000 kB\nMemAvailable: 100000 kB\n");
  CHECK(test::comes_true([&] { return monitor.memory_nearly_exhausted(); }));
  write_atomically(tree / "proc/meminfo", "MemTotal: 8000000 kB\nMemAvailable: 2000000 kB\n");
  CHECK(test::comes_true([&] { return !monitor.memory_nearly_exhausted(); }));
}

TEST_CASE("a machine that reports nothing costs only figures") {
  const test::TempDir empty;
  Monitor monitor({.root = empty.path()});
  CHECK(monitor.take_averages().size() == 1);
  CHECK_FALSE(monitor.memory_nearly_exhausted());
}

TEST_CASE("with a watched card", "[.]") {
  SKIP_UNLESS(std::getenv("FAKE_NVIDIA") != nullptr, "another case runs this one");
  const test::Tree tree("wsl2");
  const Monitor monitor({.cuda_device = 0, .period_seconds = 0.001, .root = tree.path()});
  const bool hangs = std::getenv("FAKE_NVIDIA") == std::string("nvml_hang");
  REQUIRE(
      test::comes_true([&] { return hangs || monitor.totals().contains("gpu_memory_used_mib"); }));
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  for (const auto& [name, value] : monitor.totals()) std::printf("%s=%g\n", name.c_str(), value);
}

TEST_CASE("every field of NVML is optional, and a call that hangs does not hold up the run") {
  const test::FakeDriver driver;
  const ChildResult healthy = driver.run_case("with a watched card", "none");
  CHECK_CONTAINS(healthy.out, "gpu_busy_fraction=0.8\n");
  CHECK(healthy.err.empty());
  const ChildResult partial = driver.run_case("with a watched card", "nvml_partial");
  CHECK_CONTAINS(partial.out, "gpu_memory_used_mib=1024\n");
  CHECK(partial.out.find("gpu_busy_fraction") == std::string::npos);
  const ChildResult hung = driver.run_case("with a watched card", "nvml_hang");
  CHECK(hung.ok());
  CHECK_CONTAINS(hung.out, "ram_available_mib=");
}

TEST_CASE("VRAM that is about to spill is warned of once") {
  const std::string log = test::FakeDriver().run_case("with a watched card", "vram_full").err;
  CHECK(log.find("spills into system RAM") != log.npos);
  CHECK_CONTAINS(log, "data.cache_gpu_gib");
  CHECK(log.find("spills") == log.rfind("spills"));
}

TEST_CASE("a leak is told from a cache that fills and from memory that swings") {
  CHECK(growth_warnings([](int second) { return 2000 + 0.2 * second; }) == 1);
  CHECK(growth_warnings([](int second) { return 2000 + 100 * std::floor(second / 120.0); }) == 1);
  CHECK(growth_warnings([](int second) { return 2000 + 100 * std::min(second, 60); }) == 0);
  CHECK(growth_warnings([](int second) { return 2000 + 900 * std::sin(second / 3.0); }) == 0);
  CHECK(growth_warnings([](int second) { return 2000 + 0.01 * second; }) == 0);
}

TEST_CASE("each kind of slow run gets its verdict and one setting") {
  RunFigures run{.workers = 16, .cpu_threads = 16, .on_gpu = true, .batch_size = 64};
  const auto verdict = [&] {
    const Bottleneck found = find_bottleneck(run);
    CHECK_CONTAINS(describe(found), found.setting);
    return found.name + " " + found.setting;
  };
  SECTION("starved") {
    run.data_wait_fraction = 0.6;
    run.decode_seconds = 40;
    run.cache_turned_off = true;
    CHECK(verdict() == "decoding data.cache=auto");
    run.workers = 1;
    CHECK(verdict() == "decoding data.workers=16");
    run.read_seconds = 100;
    CHECK(verdict() == "reading data.stage=ext4");
    run.stage = "ext4";
    run.includes_first_epoch = true;
    CHECK(verdict() == "reading ");
    run.upload_seconds = 200;
    run.pinned = false;
    CHECK(verdict() == "upload data.pin_memory=true");
  }
  SECTION("a busy loader is no bottleneck while nothing waits for it") {
    run.read_seconds = 500;
    run.data_wait_fraction = 0.02;
    run.cuda_graph = true;
    CHECK(verdict() == "gpu ");
    run.half_precision_unused = true;
    CHECK(verdict() == "gpu train.precision=auto");
    run.usage["gpu_memory_full_fraction"] = 0.9;
    CHECK(verdict() == "gpu data.batch_size=32");
    run.on_gpu = false;
    CHECK(verdict() == "cpu ");
  }
  SECTION("launches") {
    run.usage["gpu_busy_fraction"] = 0.3;
    CHECK(verdict() == "gpu data.batch_size=128");
    run.cuda_graph_turned_off = true;
    CHECK(verdict() == "gpu train.cuda_graph=true");
  }
  SECTION("swap explains any other figure") {
    run.data_wait_fraction = 0.9;
    run.cache = "ram";
    run.usage["swap_in_mib_per_second"] = 80;
    CHECK(verdict() == "swap data.cache=disk");
  }
}
