#include <ferry/sweep/sweep.h>

#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/output.h>
#include <ferry/base/stop.h>
#include <ferry/commands/commands.h>
#include <ferry/comparison/output.h>
#include <ferry/config/read_flat.h>
#include <ferry/experiment/data_guard.h>
#include <ferry/platform/windows_path.h>

namespace ferry::cli {

int sweep(Arguments& arguments) {
  SweepOptions options;
  std::string file;
  std::string out;
  bool resume = false;
  arguments.required("--config", file, "A YAML file, or a shipped config such as finetune.yaml");
  arguments.list("overrides", options.overrides, "key=value, for every trial");
  arguments.list("--vary", options.varied,
                 "KEY=A,B; or with --trials, KEY=LOW..HIGH or KEY=log:LOW..HIGH");
  arguments.optional("--trials", options.draws,
                     "Draw this many settings at random, in place of the whole grid");
  arguments.optional("--seeds", options.seeds, "Repeat each setting with this many seeds");
  arguments.optional("--folds", options.folds, "Cross-validate each setting with this many folds");
  arguments.flag("--prune", options.prunes,
                 "Stop a setting early if it is worse than most earlier ones");
  arguments.optional("--jobs", options.jobs, "Train this many trials at once (one for each GPU)");
  arguments.flag("--retry-failed", options.retries_failed,
                 "Train the trials that failed earlier again");
  arguments.flag("--resume", resume, "It has no effect: the same command always carries on");
  arguments.required("--out", out, "The folder for the runs, sweep.csv and sweep.html");
  arguments.parse();
  options.config = user_path(file);
  options.out = user_path(out);

  keep_freed_memory();
  stop_on_signals();
  std::optional<Comparison> result;
  try {
    result = run_sweep(options);
  } catch (const Stopped& stop) {
    throw Stopped(stop.signal(), "to carry on, repeat the command");
  }
  if (!result) return 0;
  print_text(as_text(*result) + "results are in " + (options.out / "sweep.html").string() + '\n');
  if (!result->settings[0].scores.empty()) return 0;
  throw Error("no trial has finished",
              "sweep.csv has the error of each; once that is fixed, add --retry-failed");
}

int compare(Arguments& arguments) {
  std::vector<std::string> runs;
  std::string metric;
  std::string out;
  arguments.list("runs", runs, "Folders of runs, or of sweeps");
  arguments.optional("--metric", metric, "The figure to rank by, such as val_macro_f1");
  arguments.optional("--out", out,
                     "A folder for compare.csv and compare.html, which has the curves");
  arguments.parse();

  std::vector<std::filesystem::path> folders;
  std::ranges::transform(runs, std::back_inserter(folders),
                         [](const std::string& run) { return user_path(run); });
  const Comparison comparison = compare_runs(folders, metric);
  print_text(as_text(comparison));
  if (out.empty()) return 0;
  const std::filesystem::path folder = user_path(out);
  for (const RunRecord& run : comparison.runs) {
    std::string root;
    read_flat({{"root", run.setting("data.root", "\"\"")}}, run.name,
              [&](Keys& keys) { keys.add("root", root); });
    keep_outside_root(
        {"the result", folder / "compare.csv", "give --out a folder outside the dataset"}, root);
  }
  std::filesystem::create_directories(folder);
  write_atomically(folder / "compare.csv", as_csv(comparison));
  write_atomically(folder / "compare.html", as_page(comparison, "Comparison of runs"));
  log::info("wrote " + (folder / "compare.html").string() + " and compare.csv");
  return 0;
}

}  // namespace ferry::cli
