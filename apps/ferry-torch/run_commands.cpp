#include <deque>

#include <ferry/commands/commands.h>

namespace ferry::cli {
namespace {

// A deque, since the program keeps each one's address.
const std::deque<Command> commands = [] {
  std::deque<Command> all;
  for (const auto& [name, summary, run] : kRunCommands) all.emplace_back(name, summary, run);
  return all;
}();

}  // namespace
}  // namespace ferry::cli
