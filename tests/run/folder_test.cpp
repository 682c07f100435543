#include <fcntl.h>

#include <ferry/base/error.h>
#include <ferry/base/log_file.h>
#include <ferry/run/folder.h>

#include "support/mutate.h"
#include "support/test.h"

using namespace ferry;
namespace fs = std::filesystem;

namespace {

const FlatSettings kSettings{{"model.name", "resnet18"}, {"train.epochs", "3"}};

void save(const RunFolder& folder, int64_t epochs) {
  Progress progress{.step = 10 * epochs, .current = {.loss_sum = 0.1 + 0.2}};
  for (int epoch = 1; epoch <= epochs; ++epoch) progress.history.push_back({{"epoch", epoch}});
  folder.save_checkpoint(progress, {{"w", {"U8", {3}, "abc"}}});
}

fs::path run_of_epochs(const test::TempDir& parent, int64_t epochs) {
  const RunFolder folder({.dir = parent / "run", .settings = kSettings});
  for (int epoch = 1; epoch <= epochs; ++epoch) save(folder, epoch);
  return folder.path();
}

std::string error_opening(const RunOptions& options) {
  return test::input_error_of([&] { const RunFolder folder(options); });
}

}  // namespace

TEST_CASE("a run is never overwritten, nor anyone's own folder") {
  const test::TempDir parent;
  CHECK_CONTAINS(error_opening({.dir = run_of_epochs(parent, 1)}), "add --resume");
  const fs::path own = parent.write("own/config.yaml", "mine").parent_path();
  CHECK_CONTAINS(error_opening({.dir = own, .resume = true}), "holds other files");
  CHECK(read_file(own / "config.yaml") == "mine");
}

TEST_CASE("a folder that begins late holds back its records, and passes on a failure") {
  const test::TempDir parent;
  const RunOptions options{.dir = parent / "run", .settings = kSettings};
  RunFolder folder(LockedRun(options), options);
  folder.saves_late = true;
  std::promise<void> returned;
  const std::future<void> has_returned = returned.get_future();
  folder.begin([&] {
    has_returned.wait();
    throw InputError("the disk is full");
  });
  returned.set_value();
  CHECK_CONTAINS(test::input_error_of([&] { folder.append_metrics({{"epoch", 1}}); }), "full");
  CHECK(read_file(parent / "run/metrics.jsonl").empty());
}

TEST_CASE("another tool's lock, settings or checkpoints do not make a folder a run") {
  const std::string name = GENERATE(".lock", ".settings.json", "checkpoints/step-1000.ckpt",
                                    "checkpoints/step-000000001000.ckpt");
  const test::TempDir own;
  const std::string content = R"({"train.epochs": "3"})";
  own.write(name, content);
  CHECK_CONTAINS(error_opening({.dir = own.path(), .resume = true}), "holds other files");
  CHECK(read_file(own / name) == content);
  CHECK(Directory(own.path()).list().size() == 1);
}

TEST_CASE("a run removes its own partial files and old checkpoints, and none of the user's") {
  const test::TempDir parent;
  const fs::path run = run_of_epochs(parent, 1);
  const std::vector<std::string> users{"download.partial", "model.onnx.12-0.partial",
                                       "checkpoints/step-0.ckpt", "checkpoints/step-best.ckpt"};
  const std::vector<std::string> own{"model.safetensors.12-3.partial",
                                     "checkpoints/step-000000000020.ckpt.12-4.partial"};
  for (const auto& names : {users, own}) {
    for (const std::string& name : names) parent.write(run / name, "x");
  }
  const RunFolder folder({.dir = run, .resume = true, .settings = kSettings});
  for (const int epoch : {2, 3}) save(folder, epoch);
  for (const std::string& name : users) CHECK(fs::exists(run / name));
  for (const std::string& name : own) CHECK(!fs::exists(run / name));
}

TEST_CASE("a run whose folder was deleted or emptied does not write to its successor") {
  const test::TempDir parent;
  const RunFolder old({.dir = parent / "run"});
  for (const std::string& name : old.directory().list()) fs::remove(parent / "run" / name);
  if (GENERATE(true, false)) fs::remove(parent / "run");
  const RunFolder successor({.dir = parent / "run"});
  CHECK_THROWS_AS(save(old, 1), Error);
  CHECK_THROWS_AS(old.append_metrics({{"epoch", 1}}), Error);
  CHECK_THROWS_AS(old.directory().write("summary.json", "old"), Error);
  CHECK(successor.directory().list() ==
        std::vector<std::string>{".lock", ".settings.json", "metrics.jsonl", "train.log"});
  CHECK(read_file(parent / "run/metrics.jsonl").empty());
}

TEST_CASE("a history of any length resumes, also from a checkpoint that was wrongly set aside") {
  const test::TempDir parent;
  const Progress progress{.step = 1, .history = {{{std::string(33 << 20, 'x'), 0.5}}}};
  RunFolder({.dir = parent / "run"}).save_checkpoint(progress, {});
  const fs::path file = parent / "run/checkpoints/step-000000000001.ckpt";
  fs::rename(file, file.string() + ".damaged");
  RunFolder folder({.dir = parent / "run", .resume = true});
  CHECK((folder.take_checkpoint().value().progress.history == progress.history));
  CHECK(fs::exists(file));
}

TEST_CASE("a line of the log that cannot be written is reported") {
  const test::TempDir parent;
  const RunFolder folder({.dir = parent / "run"});
  CHECK_NOTHROW(folder.check_log());
  log::copy_to(FileDescriptor(open("/dev/full", O_WRONLY | O_CLOEXEC)));
  log::debug("lost");
  CHECK_THROWS_AS(folder.check_log(), Error);
}

TEST_CASE("the folder of a run that never got going can be used again") {
  const test::TempDir parent;
  CHECK(error_opening({.dir = run_of_epochs(parent, 0)}).empty());
}

TEST_CASE("two writers cannot share a run") {
  const test::TempDir parent;
  const RunFolder first({.dir = parent / "run"});
  CHECK_CONTAINS(error_opening({.dir = parent / "run", .resume = true}), "another process");
}

TEST_CASE("the newest two checkpoints are kept, and a damaged one is passed over") {
  const test::TempDir parent;
  const fs::path run = run_of_epochs(parent, 3);
  CHECK(std::distance(fs::directory_iterator(run / "checkpoints"), {}) == 2);
  const fs::path newest = run / "checkpoints/step-000000000030.ckpt";
  std::string bytes = read_file(newest);
  bytes.back() ^= 1;
  write_atomically(newest, bytes);

  RunFolder folder({.dir = run, .resume = true, .settings = kSettings});
  const Checkpoint checkpoint = folder.take_checkpoint().value();
  CHECK(checkpoint.progress.step == 20);
  CHECK(checkpoint.progress.current.loss_sum == 0.1 + 0.2);
  CHECK(checkpoint.tensors.at("w").bytes == "abc");
  CHECK_CONTAINS(read_file(run / "train.log"), "step-000000000030.ckpt does not match");
}

TEST_CASE("no change to a checkpoint's content goes unnoticed") {
  const test::TempDir parent;
  const std::string sound =
      read_file(run_of_epochs(parent, 1) / "checkpoints/step-000000000010.ckpt");
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    test::input_error_of([&] {
      const Checkpoint read = parse_checkpoint(test::mutated(sound, seed), "c");
      CHECK((read.progress.step == 10 && read.settings == kSettings &&
             read.tensors.at("w").bytes == "abc"));
    });
  }
}

TEST_CASE("a resume takes back the epochs reported after its checkpoint") {
  const test::TempDir parent;
  {
    const RunFolder folder({.dir = parent / "run"});
    for (const int epoch : {1, 2}) {
      folder.append_metrics({{"epoch", epoch}});
      log::info("epoch " + std::to_string(epoch) + "/3");
    }
    save(folder, 1);
  }
  const RunFolder folder({.dir = parent / "run", .resume = true});
  CHECK(read_file(folder.path() / "metrics.jsonl") == "{\"epoch\":1}\n");
  const std::string log = read_file(folder.path() / "train.log");
  CHECK(log.find("epoch 1/3") != std::string::npos);
  CHECK(log.find("epoch 2/3") == std::string::npos);
}

TEST_CASE("a resume allows more epochs and a later release's keys, but not another model") {
  const test::TempDir parent;
  RunOptions options{.dir = run_of_epochs(parent, 1), .resume = true, .settings = kSettings};
  options.settings["train.epochs"] = "30";
  options.traits.by_key["train.epochs"] = detail::kHarmless;
  options.settings["new.key"] = "1";
  CHECK(error_opening(options).empty());
  options.settings["model.name"] = "resnet50";
  CHECK_CONTAINS(error_opening(options), "model.name: resnet18 -> resnet50");
}

TEST_CASE("weights whose checkpoints are gone are not trained over") {
  const test::TempDir parent;
  const fs::path run = run_of_epochs(parent, 0);
  parent.write("run/model.safetensors", "weights");
  CHECK_CONTAINS(error_opening({.dir = run, .resume = true}), "no sound checkpoint");
}
