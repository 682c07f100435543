// What ranks send one another. The first byte chooses the kind of message.
#include <ferry/dist/detail/failure.h>
#include <ferry/dist/packet.h>

#include "target.h"

namespace ferry::fuzz {
namespace {

using detail::Failure;
using Nested = std::map<std::string, std::vector<std::pair<int64_t, std::string>>>;

}  // namespace

std::vector<std::string> seeds() {
  return {"F" + Failure::loss_of(1, "has died").encode(), "B" + pack(true, std::string("10.0.0.1")),
          "B" + pack(uint8_t{2}, std::string()),
          "N" + pack(Nested{{"a", {{1, "x"}, {-2, ""}}}, {"", {}}})};
}

void check(std::string_view input) try {
  if (input.empty()) return;
  const std::string_view bytes = input.substr(1);
  if (input.front() == 'F') {
    const std::string sent = Failure::decode(bytes).encode();
    require(Failure::decode(sent).encode() == sent, "a failure reads back the same");
  } else if (input.front() == 'B') {
    bool welcome = false;
    std::string text;
    PacketReader(bytes).get(welcome, text);
    require(pack(welcome, text).size() <= bytes.size(), "no more is read than was sent");
    require(pack(welcome) == pack(true) || pack(welcome) == pack(false), "a flag is true or false");
  } else {
    const auto nested = unpack<Nested>(bytes);
    require(unpack<Nested>(pack(nested)) == nested, "containers read back the same");
  }
} catch (const Error& refusal) {
  // No user's input is at fault, so the reader throws a plain Error.
  throw InputError(refusal.what());
}

}  // namespace ferry::fuzz
