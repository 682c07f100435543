#pragma once

#include <string>

#include <ferry/config/config.h>

namespace ferry {

struct StepBenchOptions {
  int classes = 1000;
  // In each of the timed rounds.
  int steps = 20;
};

// Times a config's training step, and inference, on one batch of random bytes that is already on
// the device. It reads no data: sizes left at `auto` are those of a photograph, and a text model is
// BERT-base with `data.max_tokens` in every text. Returns one line of JSON.
std::string bench_step(const Config& config, const StepBenchOptions& options);

}  // namespace ferry
