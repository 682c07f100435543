#include <ferry/command_line/command.h>

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>

#include <ferry/base/error.h>
#include <ferry/base/locations.h>
#include <ferry/base/output.h>
#include <ferry/base/text.h>

namespace ferry::cli {
namespace {

std::map<std::string, const Command*>& commands() {
  static std::map<std::string, const Command*> by_name;
  return by_name;
}

void print_usage() {
  fmt::print("usage: ferry COMMAND [--help]\n\n");
  for (const auto& [name, command] : commands()) {
    if (*command->summary != '\0') fmt::print("  {:<9} {}\n", name, command->summary);
  }
}

}  // namespace

struct Arguments::Parser : CLI::App {
  using CLI::App::App;
};

Arguments::Arguments(const std::string& command, const std::string& summary,
                     std::vector<std::string> words)
    : parser_(std::make_unique<Parser>(summary, command)), words_(std::move(words)) {}

Arguments::~Arguments() = default;

void Arguments::flag(const std::string& name, bool& value, const std::string& help) {
  parser_->add_flag(name, value, help);
}

void Arguments::required(const std::string& name, std::string& value, const std::string& help) {
  parser_->add_option(name, value, help)->required();
}

void Arguments::optional(const std::string& name, std::string& value, const std::string& help) {
  parser_->add_option(name, value, help);
}

void Arguments::optional(const std::string& name, int& value, const std::string& help) {
  parser_->add_option(name, value, help);
}

void Arguments::optional(const std::string& name, double& value, const std::string& help) {
  parser_->add_option(name, value, help);
}

void Arguments::list(const std::string& name, std::vector<std::string>& values,
                     const std::string& help) {
  parser_->add_option(name, values, help);
}

void Arguments::parse() {
  try {
    std::vector<std::string> last_first(words_.rbegin(), words_.rend());
    parser_->parse(last_first);
  } catch (const CLI::CallForHelp&) {
    print_text(parser_->help() + footer_);
    flush_output();
    std::exit(0);
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what(), fmt::format("see `{} --help`", parser_->get_name()));
  }
}

Command::Command(const char* name, const char* summary, int (*run)(Arguments&)) noexcept
    : name(name), summary(summary), run(run) {
  commands()[name] = this;
}

int dispatch(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "--help";
  if (name == "--help" || name == "-h" || name == "help") {
    print_usage();
    return argc > 1 ? 0 : 2;
  }
  if (name == "--version") {
    fmt::print("ferry {}\n", FERRY_VERSION);
    return 0;
  }
  const auto found = commands().find(name);
  if (found == commands().end()) {
    std::vector<std::string> names;
    for (const auto& entry : commands()) names.push_back(entry.first);
    const std::string nearest = nearest_name(name, names);
    throw InputError(fmt::format("unknown command `{}`", name),
                     nearest.empty() ? "`ferry --help` lists the commands"
                                     : fmt::format("did you mean `{}`?", nearest));
  }
  Arguments arguments("ferry " + name, found->second->summary, {argv + 2, argv + argc});
  return found->second->run(arguments);
}

void hand_over_to_torch(const std::string& command, const Arguments& arguments) {
  std::vector<std::string> words{installation_folder() / "bin/ferry-torch", command};
  words.insert(words.end(), arguments.words().begin(), arguments.words().end());
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execv(argv[0], argv.data());
  throw Error(fmt::format("cannot start {}: {}", words[0], std::strerror(errno)),
              "this command needs libtorch: `ferry doctor` says how to install it");
}

}  // namespace ferry::cli
