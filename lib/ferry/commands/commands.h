// The commands that take a config or a run, and so must see what the program has registered.
#pragma once

#include <array>

#include <ferry/command_line/command.h>
#include <ferry/command_line/run_commands.h>

namespace ferry::cli {

#define FERRY_DECLARE(name, function, summary) int function(Arguments& arguments);
FERRY_RUN_COMMANDS(FERRY_DECLARE)
#undef FERRY_DECLARE

struct RunCommand {
  const char* name;
  const char* summary;
  int (*run)(Arguments&);
};

#define FERRY_LIST(name, function, summary) RunCommand{name, summary, function},
inline constexpr std::array kRunCommands{FERRY_RUN_COMMANDS(FERRY_LIST)};
#undef FERRY_LIST

// Returns the end of `train --help`, which leads to the configs, the models and the keys.
std::string guide_to_configs();

// Otherwise every step on the CPU maps, faults in and unmaps its large tensors anew.
void keep_freed_memory();

}  // namespace ferry::cli
