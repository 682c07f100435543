#include <ferry/commands/train_main.h>

#include <filesystem>

#include <ferry/base/program.h>
#include <ferry/commands/commands.h>

namespace ferry {

int train_main(int argc, char** argv) noexcept {
  return run_program([&] {
    const std::string program = std::filesystem::path(argv[0]).filename();
    for (const cli::RunCommand& command : cli::kRunCommands) {
      if (argc < 2 || std::string_view(argv[1]) != command.name) continue;
      cli::Arguments arguments(program + " " + command.name, command.summary,
                               {argv + 2, argv + argc});
      return command.run(arguments);
    }
    cli::Arguments arguments(program,
                             "Train what a config describes. Or, as the first word: sweep, "
                             "compare, eval, predict, embed, "
                             "export, preview, check or keys",
                             {argv + 1, argv + argc});
    return cli::train(arguments);
  });
}

}  // namespace ferry
