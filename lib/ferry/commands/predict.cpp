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

// The arguments of a command that takes samples without labels.
struct InputChoice {
  InputChoice(Arguments& arguments, const char* outputs) : run(arguments) {
    arguments.list(
        "paths", words,
        "Images, folders of them, or tables of texts; also key=value, such as device=cpu");
    arguments.required("--out", out, std::string("The folder for ") + outputs);
  }

  TrainedModel open() const {
    std::vector<std::string> overrides;
    std::ranges::copy_if(words, std::back_inserter(overrides), is_override);
    return run.open(overrides);
  }

  std::vector<fs::path> paths() const {
    std::vector<fs::path> all;
    for (const std::string& word : words) {
      if (!is_override(word)) all.push_back(user_path(word));
    }
    return all;
  }

  RunChoice run;
  std::vector<std::string> words;
  std::string out;
};

void print_count(const std::string& verb, const Predictions& result, const TrainedModel& model) {
  print_text(fmt::format("{} {} of {} {}; results are in {}\n", verb, human_count(result.done),
                         human_count(result.images),
                         model.settings().source.text ? "texts" : "images", result.table.string()));
}

}  // namespace

int predict(Arguments& arguments) {
  InputChoice choice(arguments, "predictions.csv, and any pictures");
  PictureOutputs pictures;
  arguments.flag("--probabilities", pictures.probabilities,
                 "Also write a segmenter's probability maps");
  arguments.flag("--full-size", pictures.full_size, "Write masks at the size of their images");
  arguments.flag("--heat-maps", pictures.heat_maps,
                 "Also draw where a classifier looks in each image");
  arguments.parse();

  const TrainedModel model = choice.open();
  stop_on_signals();
  print_count(model.settings().task_type().traits.verb,
              model.predict(choice.paths(), user_path(choice.out), pictures), model);
  return 0;
}

int embed(Arguments& arguments) {
  InputChoice choice(arguments, "embeddings.npy and embeddings.csv");
  arguments.parse();

  const TrainedModel model = choice.open();
  stop_on_signals();
  print_count("embedded", model.embed(choice.paths(), user_path(choice.out)), model);
  return 0;
}

}  // namespace ferry::cli
