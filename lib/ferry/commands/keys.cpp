#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ferry/base/files.h>
#include <ferry/base/locations.h>
#include <ferry/base/output.h>
#include <ferry/base/text.h>
#include <ferry/commands/commands.h>
#include <ferry/experiment/settings.h>
#include <ferry/models/entry.h>
#include <ferry/platform/windows_path.h>

namespace ferry::cli {
namespace {

constexpr size_t kHelpWidth = 100;

std::string wrapped(std::string_view text, size_t indent) {
  std::string lines(indent, ' ');
  size_t column = indent;
  for (const std::string_view word : split(text, ' ')) {
    if (column > indent) {
      const bool fits = column + 1 + word.size() <= kHelpWidth;
      lines += fits ? " " : '\n' + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += word.size();
  }
  return lines + '\n';
}

// Some keys belong to one task.
std::vector<KeyHelp> keys_of_every_task() {
  std::vector<KeyHelp> all;
  std::vector<std::string> tasks = task_types().names();
  tasks.insert(tasks.begin(), Settings().task);
  for (const std::string& task : tasks) {
    Settings settings{.task = task};
    auto place = all.begin();
    for (const KeyHelp& help : help_of([&](Keys& keys) { declare(keys, settings); })) {
      const auto known = std::ranges::find(all, help.key, &KeyHelp::key);
      place = (known != all.end() ? known : all.insert(place, help)) + 1;
    }
  }
  return all;
}

}  // namespace

std::string guide_to_configs() {
  std::set<std::filesystem::path> files;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(shipped_folder() / "configs", ignored))
    files.insert(entry.path());
  std::string text = "\nShipped configs, for --config:\n";
  for (const std::filesystem::path& file : files) {
    // Each starts with a comment, whose first sentence says what it trains.
    std::string comment = read_file(file);
    for (size_t at = 0; (at = comment.find("\n#", at)) != comment.npos;) comment.erase(at, 2);
    comment.resize(std::min({comment.find(". "), comment.find(": "), comment.find(".\n"),
                             comment.find('\n'), comment.size()}));
    text += fmt::format("  {:<25}{}\n", file.filename().string(),
                        comment.substr(std::min<size_t>(2, comment.size())));
  }
  return text + "\nModels, for model.name:\n" +
         wrapped(join(all_model_names()) + "; or auto, exported or torchscript", 2) +
         "\n`ferry keys` prints every key with its meaning and default, and `ferry keys augment` "
         "those of one section.\n";
}

int list_keys(Arguments& arguments) {
  std::string file;
  std::vector<std::string> words;
  arguments.list("words", words, "Print only the keys whose name or meaning has one of these");
  arguments.optional("--config", file, "Print the values of this config in place of the defaults");
  arguments.parse();

  std::vector<KeyHelp> keys = keys_of_every_task();
  if (!file.empty()) {
    Settings settings = read_settings(Config::load(user_path(file)));
    keys = help_of([&](Keys& all) { declare(all, settings); });
  }
  std::erase_if(keys, [&](const KeyHelp& help) {
    const std::string text = ascii_lower(help.key + ' ' + help.meaning);
    return !words.empty() && std::ranges::none_of(words, [&](const std::string& word) {
      return text.find(ascii_lower(word)) != text.npos;
    });
  });
  if (keys.empty())
    throw InputError("no key is about " + join(words, " or "), "`ferry keys` prints them all");
  for (const KeyHelp& help : keys) {
    const std::string choices =
        help.choices.size() < 2 ? "" : " Choices: " + join(help.choices) + ".";
    print_text(
        fmt::format("{} = {}\n{}", help.key, help.value, wrapped(help.meaning + choices, 4)));
  }
  return 0;
}

}  // namespace ferry::cli
