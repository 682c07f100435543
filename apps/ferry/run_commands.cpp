#include <ferry/command_line/run_commands.h>

#include <ferry/command_line/command.h>

namespace ferry::cli {
namespace {

#define FERRY_HAND_OVER(name, function, summary) \
  const Command function##_command(              \
      name, summary, [](Arguments& arguments) -> int { hand_over_to_torch(name, arguments); });
FERRY_RUN_COMMANDS(FERRY_HAND_OVER)
#undef FERRY_HAND_OVER

}  // namespace
}  // namespace ferry::cli
