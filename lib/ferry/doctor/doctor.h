// `ferry doctor`: what is wrong with a machine, and how to mend it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ferry::doctor {

enum class Level { ok, note, warning, error };

const char* name_of(Level level);

struct Finding {
  // Such as `gpu.libcuda_stub`. Scripts rely on these, so one is never renamed.
  std::string id;
  Level level = Level::ok;
  std::string message;
  // Each step starts with the side to take it on: "On Windows:" or "In Linux:".
  std::string fix;
};

struct DoctorOptions {
  // A captured tree, or this machine.
  std::filesystem::path root = "/";
  // Leaves out the GPU proof, and anything else that can take seconds.
  bool quick = false;
  // An experiment whose needs to check.
  std::filesystem::path config;
  std::vector<std::string> overrides;
  // A run whose environment to compare with.
  std::filesystem::path against;
  // The program that links libtorch; by default the one installed with this.
  std::filesystem::path torch_program;
  // For a check that only reads files. Those that start the driver get a multiple of it.
  double timeout_seconds = 10;
};

struct Diagnosis {
  // `wsl1`, `wsl2` or `linux`.
  std::string environment;
  bool container = false;
  std::vector<Finding> findings;

  bool has_error() const;
};

// Changes nothing. Each check runs in a forked copy of this process, where it can hang or crash
// at the cost of one finding, so call this before starting any thread. Wrong options are an
// InputError.
Diagnosis diagnose(const DoctorOptions& options);

std::string to_json(const Diagnosis& diagnosis);
std::string to_text(const Diagnosis& diagnosis);

}  // namespace ferry::doctor
