#include <ferry/doctor/checks/exam.h>

#include <algorithm>

namespace ferry::doctor {
namespace fs = std::filesystem;

Exam::Exam(const Request& request, std::function<void(const Finding&)> report)
    : request(request),
      machine(request.machine),
      environment(detect_environment(machine)),
      mounts(machine),
      report_(std::move(report)) {}

std::string Exam::read(const fs::path& file) const { return machine.read(file).value_or(""); }

std::string Exam::variable(const std::string& name) const {
  return machine.variable(name).value_or("");
}

std::vector<fs::path> Exam::list(const fs::path& folder, std::string_view prefix) const {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(machine.locate(folder), error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (name.native().starts_with(prefix)) paths.push_back(folder / name);
  }
  std::ranges::sort(paths);
  return paths;
}

void Exam::report(Level level, std::string id, std::string message, std::string fix) const {
  report_({std::move(id), level, std::move(message), std::move(fix)});
}

void Exam::ok(std::string id, std::string message) const {
  report(Level::ok, std::move(id), std::move(message));
}

void Exam::note(std::string id, std::string message, std::string fix) const {
  report(Level::note, std::move(id), std::move(message), std::move(fix));
}

void Exam::warning(std::string id, std::string message, std::string fix) const {
  report(Level::warning, std::move(id), std::move(message), std::move(fix));
}

void Exam::error(std::string id, std::string message, std::string fix) const {
  report(Level::error, std::move(id), std::move(message), std::move(fix));
}

std::string on_windows(std::string_view step) { return std::string("On Windows: ").append(step); }

std::string in_linux(std::string_view step) { return std::string("In Linux: ").append(step); }

std::string then_restart_wsl() {
  return "\n" + on_windows("then run `wsl --shutdown`, which ends everything running in WSL");
}

}  // namespace ferry::doctor
