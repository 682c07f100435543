#include <ferry/formats/detail/pickle.h>

#include <fmt/core.h>

#include <charconv>
#include <map>

namespace ferry::formats {
namespace {
using Kind = PickleValue::Kind;

// Each instruction makes at most one value, so this bounds memory as well as time.
constexpr int kMaxInstructions = 2'000'000;

// Named as in Python's pickletools.
// clang-format off
enum Opcode : uint8_t {
  kMark = '(', kStop = '.', kPop = '0', kPopMark = '1', kDup = '2', kProto = 0x80, kFrame = 0x95,
  kNone = 'N', kNewTrue = 0x88, kNewFalse = 0x89, kFloat = 'F', kBinFloat = 'G',
  kInt = 'I', kBinInt = 'J', kBinInt1 = 'K', kBinInt2 = 'M', kLong = 'L', kLong1 = 0x8a, kLong4 = 0x8b,
  kBinString = 'T', kShortBinString = 'U', kBinUnicode = 'X', kShortBinUnicode = 0x8c, kBinUnicode8 = 0x8d,
  kBinBytes = 'B', kShortBinBytes = 'C', kBinBytes8 = 0x8e, kByteArray8 = 0x96,
  kEmptyTuple = ')', kTuple = 't', kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87,
  kEmptyList = ']', kList = 'l', kAppend = 'a', kAppends = 'e',
  kEmptySet = 0x8f, kAddItems = 0x90, kFrozenSet = 0x91,
  kEmptyDict = '}', kDict = 'd', kSetItem = 's', kSetItems = 'u',
  kBinGet = 'h', kLongBinGet = 'j', kBinPut = 'q', kLongBinPut = 'r', kMemoize = 0x94,
  kGlobal = 'c', kStackGlobal = 0x93, kReduce = 'R', kBuild = 'b', kInst = 'i', kObj = 'o',
  kNewObj = 0x81, kNewObjEx = 0x92, kBinPersId = 'Q',
};
// clang-format on

class Unpickler {
 public:
  Unpickler(ByteReader& bytes, std::deque<PickleValue>& values) : bytes_(bytes), values_(values) {}

  const PickleValue* run() {
    for (int count = 0; count < kMaxInstructions; ++count) {
      const auto opcode = bytes_.take<Opcode>();
      if (opcode == kStop) return pop();
      if (!scalar(opcode) && !container(opcode) && !object(opcode) && !bookkeeping(opcode)) {
        throw Unsound(fmt::format("its pickle has the unknown instruction {:#04x}", +opcode));
      }
    }
    throw Unsound("its pickle has more than 2,000,000 instructions");
  }

 private:
  using Items = std::vector<const PickleValue*>;

  // clang-format off
  bool scalar(Opcode opcode) {
    switch (opcode) {
      case kNone: return push({});
      case kNewTrue: return push_integer(1);
      case kNewFalse: return push_integer(0);
      case kBinInt: return push_integer(bytes_.take<int32_t>());
      case kBinInt1: return push_integer(bytes_.take<uint8_t>());
      case kBinInt2: return push_integer(bytes_.take<uint16_t>());
      case kInt: case kLong: return push_decimal(bytes_.take_line());
      case kLong1: return push_long(bytes_.take_counted<uint8_t>());
      case kLong4: return push_long(bytes_.take_counted<uint32_t>());
      case kFloat: return push({.kind = Kind::other, .text = bytes_.take_line()});
      case kBinFloat: return push({.kind = Kind::other, .text = bytes_.take(8)});
      case kShortBinString: case kShortBinUnicode: case kShortBinBytes:
        return push({.kind = Kind::text, .text = bytes_.take_counted<uint8_t>()});
      case kBinString: case kBinUnicode: case kBinBytes:
        return push({.kind = Kind::text, .text = bytes_.take_counted<uint32_t>()});
      case kBinUnicode8: case kBinBytes8: case kByteArray8:
        return push({.kind = Kind::text, .text = bytes_.take_counted<uint64_t>()});
      default: return false;
    }
  }

  bool container(Opcode opcode) {
    switch (opcode) {
      case kEmptyTuple: case kEmptyList: case kEmptySet: return push({.kind = Kind::sequence});
      case kTuple: case kList: case kFrozenSet:
        return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case kTuple1: case kTuple2: case kTuple3:
        return push({.kind = Kind::sequence, .items = pop_many(opcode - kTuple1 + 1)});
      case kEmptyDict: return push({.kind = Kind::dict});
      case kDict: return push({.kind = Kind::dict, .items = pop_to_mark()});
      case kAppend: return extend_top(pop_many(1));
      case kSetItem: return extend_top(pop_many(2));
      case kAppends: case kSetItems: case kAddItems: return extend_top(pop_to_mark());
      default: return false;
    }
  }

  bool bookkeeping(Opcode opcode) {
    switch (opcode) {
      case kProto: bytes_.skip(1); break;
      case kFrame: bytes_.skip(8); break;
      case kMark: marks_.push_back(stack_.size()); break;
      case kPop: pop(); break;
      case kPopMark: pop_to_mark(); break;
      case kDup: stack_.push_back(top()); break;
      case kBinPut: remember(bytes_.take<uint8_t>()); break;
      case kLongBinPut: remember(bytes_.take<uint32_t>()); break;
      case kMemoize: remember(memo_.size()); break;
      case kBinGet: recall(bytes_.take<uint8_t>()); break;
      case kLongBinGet: recall(bytes_.take<uint32_t>()); break;
      default: return false;
    }
    return true;
  }
  // clang-format on

  bool object(Opcode opcode) {
    switch (opcode) {
      case kGlobal:
        bytes_.take_line();
        return push({.kind = Kind::global, .text = bytes_.take_line()});
      case kStackGlobal:
        return push({.kind = Kind::global, .text = pop_many(2)[1]->as_text()});
      case kReduce:
      case kNewObj:
      case kNewObjEx: {
        const Items call = pop_many(opcode == kNewObjEx ? 3 : 2);
        push({.kind = Kind::object, .maker = call[0], .arguments = call[1]});
        if (call[0]->text == "OrderedDict") adopt_pairs(*call[1]);
        return true;
      }
      // Instances of Python 2's old-style classes.
      case kInst:
        bytes_.take_line();
        bytes_.take_line();
        [[fallthrough]];
      case kObj:
        pop_to_mark();
        return push({.kind = Kind::other});
      case kBuild: {
        const PickleValue* state = pop();
        top()->state = state;
        return true;
      }
      case kBinPersId:
        return push({.kind = Kind::reference, .arguments = pop()});
      default:
        return false;
    }
  }

  // Python 2 passes an OrderedDict its items, as a list of pairs.
  void adopt_pairs(const PickleValue& arguments) {
    if (arguments.items.empty()) return;
    for (const PickleValue* pair : arguments.at(0).items) {
      if (++adopted_ > kMaxInstructions) throw Unsound("its pickle repeats itself too often");
      extend_top({&pair->at(0), &pair->at(1)});
    }
  }

  bool push(PickleValue value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }

  bool push_integer(int64_t value) { return push({.kind = Kind::integer, .integer = value}); }

  bool push_decimal(std::string_view digits) {
    int64_t value = 0;
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return parsed.ec == std::errc() ? push_integer(value) : push({.kind = Kind::other});
  }

  // Two's complement, least byte first.
  bool push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({.kind = Kind::other, .text = bytes});
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return push_integer(value);
  }

  void require(size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) {
      throw Unsound("its pickle uses a value that it never made");
    }
  }

  PickleValue* top() const {
    require(1);
    return stack_.back();
  }

  const PickleValue* pop() { return pop_many(1).front(); }

  Items pop_many(size_t count) {
    require(count);
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) throw Unsound("its pickle closes a list that it never opened");
    Items items = pop_many(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  bool extend_top(const Items& items) {
    Items& target = top()->items;
    target.insert(target.end(), items.begin(), items.end());
    return true;
  }

  void remember(uint64_t slot) { memo_[slot] = top(); }

  void recall(uint64_t slot) {
    const auto found = memo_.find(slot);
    if (found == memo_.end()) throw Unsound("its pickle recalls a value that it never made");
    stack_.push_back(found->second);
  }

  ByteReader& bytes_;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, PickleValue*> memo_;
  int adopted_ = 0;
};

}  // namespace

const PickleValue& PickleValue::at(size_t index) const {
  if (kind != Kind::sequence || index >= items.size()) throw Unsound("a tuple is too short");
  return *items[index];
}

int64_t PickleValue::as_count() const {
  if (kind != Kind::integer || integer < 0) throw Unsound("a size or offset is not a count");
  return integer;
}

std::string_view PickleValue::as_text() const {
  if (kind != Kind::text) throw Unsound("a name is not text");
  return text;
}

bool PickleValue::is_dict() const {
  return (kind == Kind::dict || kind == Kind::object) && items.size() % 2 == 0;
}

const PickleValue* PickleValue::find(std::string_view key) const {
  for (size_t at = 0; is_dict() && at < items.size(); at += 2) {
    if (items[at]->kind == Kind::text && items[at]->text == key) return items[at + 1];
  }
  return nullptr;
}

Pickle::Pickle(ByteReader& bytes) : root_(Unpickler(bytes, values_).run()) {}

}  // namespace ferry::formats
