// Environment variables that slow training down or hide the GPU.
#include <fmt/core.h>

#include <array>

#include <ferry/base/text.h>
#include <ferry/doctor/checks/checks.h>

namespace ferry::doctor {
namespace fs = std::filesystem;
namespace {

struct Rule {
  const char* name;
  bool (*applies)(const std::string& value);
  Level level;
  const char* effect;
};

bool is_on(const std::string& value) { return !value.empty() && value != "0"; }

constexpr auto kRules = std::to_array<Rule>({
    {"CUDA_LAUNCH_BLOCKING", is_on, Level::warning,
     "makes the CPU wait for every kernel; it is for debugging only"},
    {"CUDA_VISIBLE_DEVICES",
     [](const std::string& value) { return value.empty() || value[0] == '-'; }, Level::warning,
     "hides every GPU"},
    {"PYTORCH_NO_CUDA_MEMORY_CACHING", is_on, Level::warning,
     "makes every tensor a call to the driver, and rules out CUDA graphs"},
    {"CUDA_FORCE_PTX_JIT", is_on, Level::warning,
     "ignores compiled kernels, and libtorch holds few others"},
    {"TORCH_CUDNN_V8_API_DISABLED", is_on, Level::warning, "rules out cuDNN's faster convolutions"},
    {"CUDNN_LOGINFO_DBG", is_on, Level::warning, "makes cuDNN log every call"},
    {"CUDNN_LOGLEVEL_DBG", [](const std::string& value) { return leading_number(value) >= 3; },
     Level::warning, "makes cuDNN log every call"},
    {"CUDA_MODULE_LOADING", [](const std::string& value) { return value == "EAGER"; }, Level::note,
     "loads every kernel at start-up, which costs seconds and VRAM"},
    {"CUDA_CACHE_DISABLE", is_on, Level::note, "makes the driver compile again for every run"},
    {"NVIDIA_TF32_OVERRIDE", [](const std::string& value) { return value == "0"; }, Level::note,
     "turns train.precision=tf32 into fp32"},
    {"OMP_NUM_THREADS", [](const std::string& value) { return value == "1"; }, Level::note,
     "confines training on the CPU to one core"},
    {"TF_FORCE_GPU_ALLOW_GROWTH", is_on, Level::note,
     "does nothing here: only TensorFlow reads it"},
});

// "line 12 of /home/u/.bashrc", or empty.
std::string where_set(const Exam& exam, const std::string& name) {
  std::vector<fs::path> files = exam.list("/etc/profile.d");
  files.insert(files.end(), {"/etc/environment", "/etc/profile", "/etc/bash.bashrc"});
  for (const char* own : {"/.bashrc", "/.bash_profile", "/.profile", "/.zshrc"}) {
    files.emplace_back(exam.variable("HOME") + own);
  }
  for (const fs::path& file : files) {
    const std::string text = exam.read(file);
    const auto lines = split(text, '\n');
    for (size_t at = 0; at < lines.size(); ++at) {
      if (!trim(lines[at]).starts_with('#') && contains(lines[at], name + '=')) {
        return fmt::format("line {} of {}", at + 1, file.string());
      }
    }
  }
  return {};
}

}  // namespace

void check_variables(Exam& exam) {
  bool any = false;
  for (const Rule& rule : kRules) {
    const auto value = exam.machine.variable(rule.name);
    if (!value || !rule.applies(*value)) continue;
    any = true;
    const std::string source = where_set(exam, rule.name);
    exam.report(rule.level, "variable." + ascii_lower(rule.name),
                fmt::format("{}={} {}", rule.name, *value, rule.effect),
                in_linux(fmt::format("run `unset {}`{}", rule.name,
                                     source.empty() ? "" : ", and remove " + source)));
  }
  if (!any) exam.ok("variable.none", "no environment variable is known to slow training");
}

}  // namespace ferry::doctor
