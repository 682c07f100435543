// Values to and from the bytes that ranks send one another. All ranks run the same build.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <ferry/base/error.h>

namespace ferry {

template <class T>
concept PlainValue = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                     !std::is_convertible_v<T, std::string_view>;

class PacketWriter {
 public:
  template <class... Values>
  PacketWriter& put(const Values&... values) {
    (add(values), ...);
    return *this;
  }

  std::string take() { return std::move(bytes_); }

 private:
  template <PlainValue T>
  void add(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void add(std::string_view text) { put(text.size()).bytes_.append(text); }
  template <class First, class Second>
  void add(const std::pair<First, Second>& pair) {
    put(pair.first, pair.second);
  }
  template <class T>
  void add(const std::vector<T>& items) {
    add(items.size());
    for (const T& item : items) add(item);
  }
  template <class Key, class Value>
  void add(const std::map<Key, Value>& entries) {
    add(entries.size());
    for (const auto& [key, value] : entries) put(key, value);
  }

  std::string bytes_;
};

class PacketReader {
 public:
  explicit PacketReader(std::string_view bytes) : left_(bytes) {}

  template <class... Values>
  void get(Values&... values) {
    (fill(values), ...);
  }
  template <class T>
  T get() {
    T value{};
    fill(value);
    return value;
  }

  bool at_end() const { return left_.empty(); }

 private:
  std::string_view take(size_t count) {
    if (count > left_.size()) {
      throw Error("a message from another rank is cut short",
                  "run one build of Ferry on all hosts");
    }
    return std::exchange(left_, left_.substr(count)).substr(0, count);
  }

  template <PlainValue T>
  void fill(T& value) {
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  }
  // A bool that holds any byte but 0 or 1 is undefined behaviour.
  void fill(bool& flag) { flag = get<uint8_t>() != 0; }
  void fill(std::string_view& text) { text = take(get<size_t>()); }
  void fill(std::string& text) { text = get<std::string_view>(); }
  template <class First, class Second>
  void fill(std::pair<First, Second>& pair) {
    get(pair.first, pair.second);
  }
  template <class T>
  void fill(std::vector<T>& items) {
    items.clear();
    for (auto left = get<size_t>(); left > 0; --left) fill(items.emplace_back());
  }
  template <class Key, class Value>
  void fill(std::map<Key, Value>& entries) {
    entries.clear();
    for (auto left = get<size_t>(); left > 0; --left) fill(entries[get<Key>()]);
  }

  std::string_view left_;
};

template <class... Values>
std::string pack(const Values&... values) {
  return PacketWriter().put(values...).take();
}

template <class T>
T unpack(std::string_view bytes) {
  return PacketReader(bytes).get<T>();
}

}  // namespace ferry
