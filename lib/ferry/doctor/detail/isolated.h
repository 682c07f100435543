#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

#include <ferry/base/stopwatch.h>
#include <ferry/platform/process.h>

namespace ferry::doctor {

// Work in a forked copy of this process, which must have only one thread.
class Isolated {
 public:
  using Send = std::function<void(std::string_view)>;

  // Starts at once. What `work` has sent survives its crash.
  explicit Isolated(const std::function<void(const Send&)>& work);
  ~Isolated();
  Isolated(const Isolated&) = delete;
  Isolated& operator=(const Isolated&) = delete;

  // Kills the work once it is that old. `out` is what it sent, and `err` what it threw.
  ChildResult wait(double timeout_seconds);

 private:
  struct Mailbox;

  [[noreturn]] void run_as_child(const std::function<void(const Send&)>& work);
  void kill_child();

  Mailbox* mailbox_ = nullptr;
  pid_t child_ = -1;
  int start_error_ = 0;
  Stopwatch age_;
};

// The line of a program's standard error that says why it failed.
std::string_view reason_in(std::string_view output);

// "did not answer in time", "crashed (Segmentation fault)", "failed: its reason".
std::string describe_failure(const ChildResult& result);

}  // namespace ferry::doctor
