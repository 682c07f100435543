#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace ferry {

/// A failure, with what to do about it. Programs exit with 1.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string hint = {})
      : std::runtime_error(message), hint_(std::move(hint)) {}

  const std::string& hint() const { return hint_; }

 private:
  std::string hint_;
};

/// The user's config, arguments or data are wrong. Programs exit with 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Work ended early because a stop was requested. Programs exit with 128 + signal.
class Stopped : public Error {
 public:
  explicit Stopped(int signal, std::string hint = {})
      : Error("stopped by signal " + std::to_string(signal), std::move(hint)), signal_(signal) {}

  int signal() const { return signal_; }

 private:
  int signal_;
};

}  // namespace ferry
