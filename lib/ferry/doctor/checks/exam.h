#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <ferry/config/config.h>
#include <ferry/doctor/detail/fields.h>
#include <ferry/doctor/doctor.h>
#include <ferry/platform/environment.h>
#include <ferry/platform/mounts.h>

namespace ferry::doctor {

constexpr uint64_t kMib = uint64_t{1} << 20;
constexpr uint64_t kGib = uint64_t{1} << 30;

// The options, with the files that they name read.
struct Request {
  DoctorOptions options;
  Machine machine;
  std::optional<Config> config;
  std::optional<Fields> earlier;
};

// One check's view of the machine, and where its findings go.
class Exam {
 public:
  Exam(const Request& request, std::function<void(const Finding&)> report);

  const Request& request;
  const Machine& machine;
  const Environment environment;
  const MountTable mounts;

  bool on_wsl2() const { return environment.system == System::wsl2; }

  // All three are empty for what is missing.
  std::string read(const std::filesystem::path& file) const;
  std::string variable(const std::string& name) const;
  // Sorted paths of the entries whose names start with `prefix`.
  std::vector<std::filesystem::path> list(const std::filesystem::path& folder,
                                          std::string_view prefix = {}) const;

  void report(Level level, std::string id, std::string message, std::string fix = {}) const;
  void ok(std::string id, std::string message) const;
  void note(std::string id, std::string message, std::string fix = {}) const;
  void warning(std::string id, std::string message, std::string fix) const;
  void error(std::string id, std::string message, std::string fix) const;

 private:
  std::function<void(const Finding&)> report_;
};

// One step of a fix.
std::string on_windows(std::string_view step);
std::string in_linux(std::string_view step);
// The step that puts a changed setting in force, on a line of its own.
std::string then_restart_wsl();

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

}  // namespace ferry::doctor
