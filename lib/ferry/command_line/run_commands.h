// The commands that need libtorch. `ferry` lists them, and hands them over to `ferry-torch`.
#pragma once

// Calls COMMAND with each one's name, its function in commands.h, and its summary.
#define FERRY_RUN_COMMANDS(COMMAND)                                                         \
  COMMAND("train", train, "Train what a config describes")                                  \
  COMMAND("sweep", sweep, "Train many settings, seeds and folds, and compare them")         \
  COMMAND("compare", compare, "Compare runs by their settings and scores")                  \
  COMMAND("eval", evaluate, "Measure a run's model on validation data")                     \
  COMMAND("predict", predict, "Write a run's predictions for images or texts")              \
  COMMAND("embed", embed, "Write a run's features for images or texts")                     \
  COMMAND("export", export_run, "Write a run's model as ONNX")                              \
  COMMAND("preview", preview, "Draw an augmented batch into a PNG")                         \
  COMMAND("check", check_dataset, "Look for unreadable files, duplicates and other faults") \
  COMMAND("keys", list_keys, "Print every key of a config, with its meaning and default")
