#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace ferry::formats {

// What is wrong with some bytes, as a clause. The caller adds the file's name.
struct Unsound : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Takes little-endian fields off the front of some bytes, and never reads past their end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw Unsound("it ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number take() {
    Number number{};
    const std::string_view bytes = take(sizeof number);
    std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

  // The bytes that follow their own count.
  template <class Count>
  std::string_view take_counted() {
    return take(take<Count>());
  }

  // Without its end.
  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  ByteReader& skip(uint64_t count) {
    take(count);
    return *this;
  }

  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace ferry::formats
