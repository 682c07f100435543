#pragma once

#include <string>
#include <vector>

namespace ferry {

struct ChildOptions {
  double timeout_seconds = 5;
  // "NAME=value", over this process's own variables.
  std::vector<std::string> environment;
};

struct ChildResult {
  enum class End { exited, signalled, timed_out, not_started };

  End end = End::not_started;
  // The exit code, the signal, or the errno that kept it from starting.
  int code = 0;
  // The first 16 MiB of each, even after a time-out.
  std::string out;
  std::string err;

  bool ok() const { return end == End::exited && code == 0; }
};

// Runs a program, found on the PATH unless its name has a slash, with no shell and no input.
// Past the time-out it is killed with its own children; so it is after a stop request, which shows
// as that signal. Never throws for what the child does.
ChildResult run_child(const std::vector<std::string>& words, const ChildOptions& options = {});

// Starts this program again with the same arguments, output and process group, and no input.
// `environment` is as in ChildOptions. Returns the process id, which the caller must wait for.
int start_copy_of_program(const std::vector<std::string>& environment);

}  // namespace ferry
