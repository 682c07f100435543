#include <ferry/base/files.h>
#include <ferry/doctor/comparison.h>

#include "fixtures.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::doctor;
using test::OwnCache;
namespace fs = std::filesystem;

namespace {

// A trainer on a 4-core GPU machine that is half as fast in fp32 and fails in TF32.
constexpr const char* kTrainer = R"(#!/bin/sh
echo "$*" >> "$0.calls"
rate=3000
for word; do
  case $word in
    run.dir=*) run=${word#*=} ;;
    data.stage=*) stage=${word#*=} ;;
    train.precision=fp32) rate=1000 ;;
    train.precision=tf32) echo 'error: this card has no TF32' >&2; exit 2 ;;
  esac
done
mkdir "$run"
echo '{"seconds": 1, "images_per_second": 1000, "data_wait_fraction": 0.5}' > "$run/metrics.jsonl"
echo "{\"seconds\": 3, \"images_per_second\": $rate, \"data_wait_fraction\": 0}" >> "$run/metrics.jsonl"
echo "{\"stage\": \"$stage\", \"precision\": \"fp16\", \"bottleneck\": \"gpu\"}" > "$run/summary.json"
echo '{"format_version": 1, "device": "cuda:0", "cores": 4}' > "$run/environment.json"
)";

}  // namespace

TEST_CASE_METHOD(OwnCache, "each factor is tried alone, and a run that fails costs only its row") {
  const test::TempDir folder;
  const fs::path trainer = folder.write("train", kTrainer);
  fs::permissions(trainer, fs::perms::owner_all);
  const Comparison comparison = compare_settings({.data = folder.path(), .train_program = trainer});
  std::vector<std::string> settings;
  settings.reserve(comparison.trials.size());
  for (const Trial& trial : comparison.trials) settings.push_back(trial.setting);
  CHECK(settings ==
        std::vector<std::string>{"", "data.stage=off", "data.stage=tmpfs", "train.precision=fp32",
                                 "train.precision=tf32", "data.pin_memory=false", "data.workers=1",
                                 "data.workers=2", "data.workers=4", "data.prefetch=0", ""});
  CHECK(comparison.trials[0].images_per_second == 2500.0);
  CHECK(comparison.trials[0].data_wait_fraction == 0.125);
  CHECK(comparison.trials[4].remark == "this card has no TF32");
  CHECK_CONTAINS(to_text(comparison), "1,000 |       0.40x");
  CHECK_CONTAINS(read_file(folder / "train.calls"), "data.batch_size=32 data.cache=off");
  CHECK_CONTAINS(read_file(folder / "train.calls"), "train.max_steps=1000");
  CHECK(fs::is_empty(cache.path()));
}

TEST_CASE_METHOD(OwnCache, "the real trainer takes every setting that is compared on a CPU") {
  SKIP_UNLESS(fs::exists(installation_folder() / "bin/train"), "needs train");
  const Comparison comparison =
      compare_settings({.overrides = {"device=cpu", "model.name=small_cnn"}, .steps = 2});
  INFO(to_text(comparison));
  for (const Trial& trial : comparison.trials) CHECK(trial.images_per_second > 0.0);
  CHECK_CONTAINS(test::input_error_of([] { compare_settings({.overrides = {"sede=1"}}); }),
                 "did you mean `seed`");
}
