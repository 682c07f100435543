// The commands that take a config or a run, and so must see what the program has registered.
#pragma once

#include <array>

#include <ferry/command_line/command.h>

namespace ferry::cli {

int train(Arguments& arguments);
int evaluate(Arguments& arguments);
int predict(Arguments& arguments);
int export_run(Arguments& arguments);
int preview(Arguments& arguments);
int check_dataset(Arguments& arguments);

struct RunCommand {
  const char* name;
  const char* summary;
  int (*run)(Arguments&);
};

inline constexpr std::array kRunCommands{
    RunCommand{"train", "Train what a config describes", train},
    RunCommand{"eval", "Measure a run's model on validation data", evaluate},
    RunCommand{"predict", "Write a run's predictions for images", predict},
    RunCommand{"export", "Write a run's model as ONNX", export_run},
    RunCommand{"preview", "Draw an augmented batch into a PNG", preview},
    RunCommand{"check", "Look for unreadable files, duplicates and other faults", check_dataset},
};

}  // namespace ferry::cli
