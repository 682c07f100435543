#pragma once

#include <exception>
#include <string>
#include <string_view>

namespace ferry::detail {

// An exception in a form that can travel, so that every rank ends with the same words and code.
struct Failure {
  enum class Kind { error, input, stop };

  Kind kind = Kind::error;
  int signal = 0;
  std::string message;
  std::string hint;

  static Failure of(const std::exception_ptr& thrown);
  static Failure decode(std::string_view bytes);
  // For a rank that went without a word.
  static Failure loss_of(int rank, const std::string& how);

  std::string encode() const;
  // As the other ranks tell it.
  Failure on_rank(int rank) const;
  [[noreturn]] void raise() const;
};

}  // namespace ferry::detail
