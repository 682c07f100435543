// `train ...` is `ferry train ...`.
#include <string>
#include <vector>

#include <ferry/base/program.h>

#include "command.h"

int main(int argc, char** argv) {
  return ferry::run_program([&] {
    std::string command = "train";
    std::vector<char*> words(argv, argv + argc);
    words.insert(words.begin() + 1, command.data());
    return ferry::cli::dispatch(argc + 1, words.data());
  });
}
