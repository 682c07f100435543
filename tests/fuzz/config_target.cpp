#include <ferry/config/config.h>
#include <ferry/config/keys.h>
#include <ferry/config/write.h>
#include <ferry/run/options.h>

#include "target.h"

namespace ferry::fuzz {
namespace {

struct Options {
  std::string root;
  OptimizerOptions optimizer;
  TrainOptions train;

  void declare_all(Keys& keys) {
    keys.add("root", root);
    keys.section("optimizer", [&](Keys& section) { declare(section, optimizer); });
    keys.section("schedule", [&](Keys& section) { declare(section, train.schedule); });
    keys.section("train", [&](Keys& section) { declare(section, train); });
  }
};

// Reads a config, and writes it as a run's config.yaml would be.
std::string resolved(std::string_view yaml) {
  write_file(scratch() / "config.yaml", yaml);
  Options options;
  const auto declare = [&](Keys& keys) { options.declare_all(keys); };
  Config::load(scratch() / "config.yaml").read(declare);
  return write_yaml(declare);
}

}  // namespace

std::vector<std::string> seeds() {
  return {"root: 'C:\\data'\r\noptimizer:\r\n  name: adamw\r\n  lr: 1e-3 # rate\r\n",
          "train: {epochs: &n 30, precision: fp16}\nschedule.milestones: [*n, 1.5]\n",
          "---\noptimizer:\n  <<: {nesterov: yes}\n  lr_factors:\n    - fc=10\n"};
}

void check(std::string_view input) {
  // It would send the fuzzer through this machine's own files.
  if (input.find("base") != input.npos) return;
  const std::string written = resolved(input);
  require(resolved(written) == written, "a written config reads back the same");
}

}  // namespace ferry::fuzz
