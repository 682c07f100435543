// Python's pickles, read as inert data: a call is recorded and never made, a class is only a name.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include <ferry/formats/detail/byte_reader.h>

namespace ferry::formats {

// Values may be shared, and may contain themselves.
struct PickleValue {
  enum class Kind : uint8_t {
    none,
    integer,
    text,
    sequence,
    dict,
    global,
    object,
    reference,
    other
  };

  Kind kind = Kind::none;
  int64_t integer = 0;
  // Also a global's name, without its module.
  std::string_view text;
  // A sequence's elements. Keys and values by turns, of a dict or of an object that is one.
  std::vector<const PickleValue*> items;
  // An object is `maker(*arguments)`, given `state`. A reference to data outside the pickle has
  // only `arguments`.
  const PickleValue* maker = nullptr;
  const PickleValue* arguments = nullptr;
  const PickleValue* state = nullptr;

  // These throw Unsound where the value is of another kind.
  const PickleValue& at(size_t index) const;
  int64_t as_count() const;
  std::string_view as_text() const;

  // Of a dict; null where there is none.
  const PickleValue* find(std::string_view key) const;
  bool is_dict() const;
};

class Pickle {
 public:
  // Consumes one pickle, into whose bytes the values point. Throws Unsound.
  explicit Pickle(ByteReader& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_;
};

}  // namespace ferry::formats
