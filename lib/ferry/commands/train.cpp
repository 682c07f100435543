#include <fmt/format.h>
#include <malloc.h>

#include <climits>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/output.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/commands/commands.h>
#include <ferry/dist/group.h>
#include <ferry/experiment/experiment.h>
#include <ferry/platform/windows_path.h>
#include <ferry/run/display.h>

namespace ferry::cli {
namespace {

constexpr int kNotGiven = INT_MIN;

std::string resume_command(const std::string& file, const std::vector<std::string>& overrides,
                           const std::filesystem::path& run_folder, int processes) {
  // It may be the user's own, which alone knows what it has registered.
  std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  if (program.filename() == "ferry-torch") program.replace_filename("train");
  std::vector<std::string> words{program, "--config", file};
  for (const std::string& word : overrides) {
    if (run_folder.empty() || !word.starts_with("run.dir=")) words.push_back(word);
  }
  if (!run_folder.empty()) words.push_back("run.dir=" + run_folder.string());
  if (processes != kNotGiven) words.insert(words.end(), {"--nproc", std::to_string(processes)});
  words.emplace_back("--resume");
  for (std::string& word : words) word = shell_quote(word);
  return join(words, " ");
}

void print_result(const Summary& summary, const std::filesystem::path& run_folder) {
  // The first lines of a long run have scrolled away.
  if (!summary.warnings.empty()) log::info("the run had these warnings:");
  for (const std::string& warning : summary.warnings) log::info("  - " + warning);
  const Metrics& metrics = summary.metrics;
  const std::string validation = describe_metrics(metrics, "val_");
  std::string best;
  if (metrics.contains("best_epoch") && metrics.at("best_epoch") != metrics.at("epoch")) {
    best = fmt::format("; epoch {:.0f} was the best", metrics.at("best_epoch"));
  }
  print_text(fmt::format("{} at epoch {:.0f}, after {}{}; results are in {}\n",
                         validation.empty() ? describe_metrics(metrics, "train_") : validation,
                         metrics.at("epoch"), human_duration(metrics.at("total_seconds")), best,
                         run_folder.string()));
}

}  // namespace

void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

int train(Arguments& arguments) {
  std::string file;
  std::vector<std::string> overrides;
  bool resume = false;
  int processes = kNotGiven;
  arguments.required("--config", file, "A YAML file, or a shipped config such as resnet18.yaml");
  arguments.list("overrides", overrides, "key=value, such as data.root=/mnt/c/pets");
  arguments.flag("--resume", resume, "Carry on from the newest checkpoint, if there is one");
  arguments.optional("--nproc", processes,
                     "Train in this many processes, each on a GPU of its own or on the CPU");
  arguments.footer(guide_to_configs());
  arguments.parse();

  Experiment experiment(Config::load(user_path(file), overrides));
  keep_freed_memory();
  stop_on_signals();
  const Group group = processes == kNotGiven ? Group::join() : Group::launch(processes);
  experiment.set_group(group);
  try {
    const Summary summary = experiment.run(resume);
    if (group.rank() == 0) print_result(summary, experiment.run_folder());
  } catch (const Stopped& stop) {
    const bool launched_by_other = processes == kNotGiven && group.size() > 1;
    throw Stopped(stop.signal(),
                  (launched_by_other ? "to carry on, start every rank with: " : "to carry on: ") +
                      resume_command(file, overrides, experiment.run_folder(), processes));
  }
  return 0;
}

}  // namespace ferry::cli
