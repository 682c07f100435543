#include <fmt/core.h>

#include <ferry/base/output.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/commands/commands.h>
#include <ferry/commands/run_choice.h>

namespace ferry::cli {
namespace {
namespace fs = std::filesystem;

// Starts with a key's letters, and is no file.
bool is_override(const std::string& word) {
  const size_t end = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz_.");
  std::error_code ignored;
  return end > 0 && end != word.npos && word[end] == '=' && !fs::exists(word, ignored);
}

}  // namespace

int predict(Arguments& arguments) {
  RunChoice choice(arguments);
  std::vector<std::string> words;
  std::string out;
  arguments.list("paths", words, "Images or folders of them; also key=value, such as device=cpu");
  arguments.required("--out", out, "The folder for predictions.csv, and any masks");
  MaskOutputs masks;
  arguments.flag("--probabilities", masks.probabilities,
                 "Also write a segmenter's probability maps");
  arguments.flag("--full-size", masks.full_size, "Write masks at the size of their images");
  arguments.parse();
  std::vector<std::string> overrides;
  std::vector<fs::path> paths;
  for (const std::string& word : words) {
    if (is_override(word)) {
      overrides.push_back(word);
    } else {
      paths.push_back(user_path(word));
    }
  }

  const TrainedModel model = choice.open(overrides);
  stop_on_signals();
  const Predictions result = model.predict(paths, user_path(out), masks);
  print_text(fmt::format("{} {} of {} images; results are in {}\n",
                         model.settings().task_type().traits.verb, human_count(result.done),
                         human_count(result.images), result.table.string()));
  return 0;
}

}  // namespace ferry::cli
