#include <ferry/check/check.h>

#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/log_file.h>
#include <ferry/base/output.h>
#include <ferry/base/stop.h>
#include <ferry/check/output.h>
#include <ferry/commands/commands.h>
#include <ferry/experiment/data_guard.h>
#include <ferry/experiment/run_data.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/platform/windows_path.h>

namespace ferry::cli {

int check_dataset(Arguments& arguments) {
  std::string file = "resnet18.yaml";
  std::vector<std::string> overrides;
  std::string out = ".";
  arguments.optional("--config", file, "A YAML file, or a shipped config (resnet18.yaml)");
  arguments.list("overrides", overrides, "key=value, such as data.root=photos");
  arguments.optional("--out", out, "The folder for check.html and check.json (the current one)");
  arguments.parse();

  const Settings asked = read_settings(Config::load(user_path(file), overrides));
  const std::filesystem::path folder = user_path(out);
  const auto output = [&](const char* name) {
    return Destination("the result", folder / name, "give --out a folder outside the dataset");
  };
  const Destination page = output("check.html");
  const Destination json = output("check.json");
  for (const Destination* each : {&page, &json}) keep_outside_root(*each, asked.source.root);
  stop_on_signals();
  const Source source = open_images(asked);
  for (const Destination* each : {&page, &json}) keep_outside_samples(*each, source);
  const ResolvedSettings settings = resolve(asked, source, nullptr);
  if (source.train->has_masks()) log::info("masks      " + describe(settings.loader.masks));

  const check::Result result = check::check_data(source, settings.loader, settings.classes,
                                                 settings.task_type().traits.target);
  const std::vector<std::string> warnings = log::take_warnings();
  print_text(as_text(result));
  std::filesystem::create_directories(folder);
  write_atomically(json.path(), as_json(result, warnings));
  write_atomically(page.path(), as_page(result, warnings, decoding_of(settings.loader)));
  log::info("wrote " + page.path().string() + " and " + json.path().string());
  return result.faults() > 0 ? 1 : 0;
}

}  // namespace ferry::cli
