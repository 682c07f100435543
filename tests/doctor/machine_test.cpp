// The doctor on this machine, as `ferry doctor` runs it.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include <ferry/base/files.h>
#include <ferry/doctor/detail/isolated.h>
#include <ferry/doctor/detail/json.h>
#include <ferry/doctor/doctor.h>
#include <ferry/doctor/environment.h>

#include "fixtures.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::doctor;
namespace fs = std::filesystem;

namespace {

ChildResult run_doctor(std::vector<std::string> words, const ChildOptions& options = {120}) {
  words.insert(words.begin(), {installation_folder() / "bin/ferry", "doctor", "--json", "--quick"});
  return run_child(words, options);
}

Finding find(const Diagnosis& diagnosis, const std::string& id) {
  INFO(to_text(diagnosis));
  const auto found = std::ranges::find(diagnosis.findings, id, &Finding::id);
  REQUIRE(found != diagnosis.findings.end());
  return *found;
}

Diagnosis diagnose_with_torch_program(const std::string& script) {
  const test::TempDir folder;
  const fs::path program = folder.write("ferry-torch", "#!/bin/sh\n" + script);
  fs::permissions(program, fs::perms::owner_all);
  return diagnose({.quick = true, .torch_program = program});
}

}  // namespace

TEST_CASE("isolated work keeps what it sent before a crash, a throw or a hang") {
  const auto run = [](const std::function<void()>& ending, double seconds) {
    const ChildResult result = Isolated([&](const Isolated::Send& send) {
                                 send("first");
                                 ending();
                               }).wait(seconds);
    CHECK(result.out == "first");
    return describe_failure(result);
  };
  CHECK_CONTAINS(run([] { raise(SIGSEGV); }, 30), "crashed");
  CHECK(run([] { throw std::runtime_error("broken"); }, 30) == "failed: broken");
  CHECK(run([] { pause(); }, 1) == "did not answer in time");
}

TEST_CASE("a check that hangs becomes a finding, and the others finish") {
  const test::Tree tree("wsl2");
  fs::remove(tree / "etc/wsl.conf");
  REQUIRE(mkfifo((tree / "etc/wsl.conf").c_str(), 0600) == 0);
  const Diagnosis diagnosis = diagnose({.root = tree.path(), .timeout_seconds = 2});
  CHECK_CONTAINS(find(diagnosis, "doctor.check_hung").message, "WSL settings");
  CHECK(find(diagnosis, "memory.size").level == Level::ok);
}

TEST_CASE("the loaded driver is described, and its chatter stays out of the JSON") {
  const test::FakeDriver driver;
  const ChildResult result = run_doctor({}, driver.options("none"));
  CHECK(flatten_json(result.out));
  CHECK_CONTAINS(result.out, (driver / "libcuda.so.1").string() + " loads");
  CHECK_CONTAINS(result.out, "Fake RTX (Ampere, sm_86) with 8.0 GiB");
  CHECK_CONTAINS(result.out, "driver 581.57 supports CUDA 13.0");
}

TEST_CASE("a stub, a damaged or a crashing libcuda is named, and the exit code is 1") {
  const test::FakeDriver driver;
  const auto expect = [&](const char* fault, const char* id) {
    const ChildResult result = run_doctor({}, driver.options(fault));
    CHECK(result.code == 1);
    CHECK_CONTAINS(result.out, id);
  };
  expect("stub", "gpu.libcuda_stub");
  expect("crash", "gpu.driver_stuck");
  driver.write("libcuda.so.1", "not a library");
  expect("none", "gpu.libcuda_broken");
}

TEST_CASE("with a driver that hangs", "[.]") {
  SKIP_UNLESS(std::getenv("FAKE_NVIDIA") != nullptr, "another case runs this one");
  const Diagnosis diagnosis = diagnose({.torch_program = "/absent", .timeout_seconds = 1});
  CHECK(find(diagnosis, "gpu.driver_stuck").message == "the driver did not answer in time");
  CHECK(find(diagnosis, "torch.not_installed").level == Level::warning);
}

TEST_CASE("a driver that hangs becomes a finding") {
  const ChildResult result = test::FakeDriver().run_case("with a driver that hangs", "hang");
  INFO(result.out);
  CHECK(result.ok());
}

TEST_CASE("a libtorch that crashes while loading becomes a finding") {
  CHECK_CONTAINS(find(diagnose_with_torch_program("kill -ILL $$"), "torch.broken").message,
                 "crashed");
}

TEST_CASE("the real libtorch is described, and named when it is gone") {
  const fs::path program = installation_folder() / "bin/ferry-torch";
  SKIP_UNLESS(fs::exists(program), "needs ferry-torch");
  CHECK_CONTAINS(find(diagnose({.quick = true}), "torch.version").message, "libtorch 2.");

  // To the loader, a program that asks for a library of another name is one whose library is gone.
  std::string bytes = read_file(program);
  for (size_t at = 0; (at = bytes.find("libtorch_cpu.so", at)) != bytes.npos;)
    bytes.replace(at, 15, "libtorch_out.so");
  const test::TempDir folder;
  const fs::path copy = folder.write("ferry-torch", bytes);
  fs::permissions(copy, fs::perms::owner_all);
  CHECK_CONTAINS(find(diagnose({.quick = true, .torch_program = copy}), "torch.missing").message,
                 ".so");
}

TEST_CASE("a config that training would refuse is an error") {
  SKIP_UNLESS(fs::exists(installation_folder() / "bin/ferry-torch"), "needs ferry-torch");
  CHECK_CONTAINS(run_doctor({"--config", "resnet18.yaml"}).out, "config.valid");
  const ChildResult result = run_doctor({"--config", "resnet18.yaml", "optimizer.momentun=1"});
  CHECK(result.code == 1);
  CHECK_CONTAINS(result.out, "did you mean `optimizer.momentum`");
}

TEST_CASE("the GPU proof passes", "[gpu]") {
  const Diagnosis diagnosis = diagnose({});
  SKIP_UNLESS(std::ranges::count(diagnosis.findings, "gpu.card", &Finding::id) > 0, "needs a GPU");
  INFO(to_text(diagnosis));
  CHECK_FALSE(diagnosis.has_error());
  for (const char* id : {"proof.card", "proof.kernel", "proof.convolution", "proof.upload_speed"}) {
    CHECK(find(diagnosis, id).level == Level::ok);
  }
}

TEST_CASE("wrong arguments exit with 2") {
  const test::TempDir folder;
  CHECK(run_doctor({"--root", folder / "absent"}).code == 2);
  CHECK(run_doctor({"--config", folder / "absent.yaml"}).code == 2);
  CHECK(run_doctor({"seed=1"}).code == 2);
  CHECK_CONTAINS(run_doctor({"--against", folder.path()}).err, "environment.json does not exist");
  folder.write("environment.json", "[");
  CHECK_CONTAINS(run_doctor({"--against", folder.path()}).err, "is not the environment.json");
  folder.write("environment.json", R"({"format_version": 99})");
  CHECK_CONTAINS(run_doctor({"--against", folder.path()}).err, "update Ferry");
}

TEST_CASE("the JSON stays valid whatever bytes a file holds") {
  const test::Tree tree("wsl2");
  tree.write("etc/wsl.conf", std::string("\"\\\xFF\x1B\0x\n", 7));
  const ChildResult result = run_doctor({"--root", tree.path()});
  CHECK(result.code == 0);
  CHECK(flatten_json(result.out).value().text("environment") == "wsl2");
  CHECK_CONTAINS(result.out, "wsl_conf.malformed");
}

TEST_CASE("environment.json holds the machine and no secret") {
  setenv("NVIDIA_API_KEY", "secret", 1);
  setenv("https_proxy", "user:secret@proxy.invalid", 1);
  setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
  const std::string json = environment_json("2.11.0", std::nullopt);
  for (const char* name : {"NVIDIA_API_KEY", "https_proxy", "CUDA_DEVICE_ORDER"}) unsetenv(name);
  CHECK(json.find("secret") == json.npos);
  const Fields facts = flatten_json(json).value();
  CHECK(facts.number("format_version") == 1);
  CHECK(facts.text("libtorch") == "2.11.0");
  CHECK(facts.text("device") == "cpu");
  CHECK(facts.text("kernel") + "\n" == read_file("/proc/sys/kernel/osrelease"));
  CHECK(facts.number("memory_bytes") > 0);
  CHECK(facts.text("variables.CUDA_DEVICE_ORDER") == "PCI_BUS_ID");
}

TEST_CASE("doctor --against names what has changed since a run, and nothing else") {
  const test::Tree tree("wsl2");
  const auto changes = [&](const std::string& facts) {
    tree.write("run/environment.json",
               R"({"format_version": 1, "device": "cuda:0", )" + facts + "}");
    Diagnosis diagnosis = diagnose({.root = tree.path(), .against = tree / "run"});
    std::erase_if(diagnosis.findings,
                  [](const Finding& found) { return !found.id.starts_with("changed."); });
    return diagnosis;
  };
  find(changes(R"("driver": "581.57", "memory_bytes": 25190000000, "later_key": 1)"),
       "changed.nothing");
  const Diagnosis changed = changes(R"("driver": "560.94", "cudnn": "9.10.2", "libtorch": "2.11.0",
      "memory_bytes": 8589934592, "variables": {"OMP_NUM_THREADS": "4"})");
  CHECK(changed.findings.size() == 4);
  CHECK_CONTAINS(find(changed, "changed.driver").message, "is now `581.57`");
  CHECK_CONTAINS(find(changed, "changed.cudnn").message, "results may differ");
  CHECK_CONTAINS(find(changed, "changed.memory_bytes").message, "was 8.0 GiB");
  CHECK_CONTAINS(find(changed, "changed.omp_num_threads").fix, "export OMP_NUM_THREADS=4");
}
