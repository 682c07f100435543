#include <ferry/base/program.h>
#include <ferry/command_line/command.h>

int main(int argc, char** argv) {
  return ferry::run_program([&] { return ferry::cli::dispatch(argc, argv); });
}
