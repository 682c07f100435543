#include <ferry/experiment/experiment.h>

#include "parts.h"

void train_briefly(const std::string& run, std::vector<std::string> overrides) {
  overrides.insert(overrides.end(), {"train.max_steps=2", "run.dir=" + run});
  ferry::Experiment(ferry::Config::load("mnist.yaml", overrides)).run();
}
