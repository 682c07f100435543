// Commands and their arguments. Only command.cpp includes CLI11, which is slow to compile.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace ferry::cli {

// Name the arguments, then call parse(). A name without dashes is positional.
class Arguments {
 public:
  Arguments(const std::string& command, const std::string& summary, std::vector<std::string> words);
  ~Arguments();

  void flag(const std::string& name, bool& value, const std::string& help);
  void required(const std::string& name, std::string& value, const std::string& help);
  void optional(const std::string& name, std::string& value, const std::string& help);
  void optional(const std::string& name, int& value, const std::string& help);
  void optional(const std::string& name, double& value, const std::string& help);
  void list(const std::string& name, std::vector<std::string>& values, const std::string& help);

  // The text that ends the help.
  void footer(std::string text) { footer_ = std::move(text); }

  // Throws InputError; after --help, prints it and exits.
  void parse();

  // As typed after the command's name.
  const std::vector<std::string>& words() const { return words_; }

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::vector<std::string> words_;
  std::string footer_;
};

// A command joins its program by being defined at namespace scope. One without a summary is
// hidden. `run` returns the exit code.
struct Command {
  Command(const char* name, const char* summary, int (*run)(Arguments&)) noexcept;

  const char* name;
  const char* summary;
  int (*run)(Arguments&);
};

// Runs the command that argv[1] names.
int dispatch(int argc, char** argv);

// Replaces this process with `ferry-torch COMMAND WORDS...`.
[[noreturn]] void hand_over_to_torch(const std::string& command, const Arguments& arguments);

}  // namespace ferry::cli
