// .wslconfig and wsl.conf: what WSL makes of them, and whether that is in force.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include <ferry/base/text.h>
#include <ferry/doctor/checks/checks.h>
#include <ferry/doctor/checks/probes.h>
#include <ferry/doctor/checks/wsl_syntax.h>
#include <ferry/platform/resources.h>
#include <ferry/platform/windows_path.h>

namespace ferry::doctor {
namespace fs = std::filesystem;
namespace {

constexpr uint64_t kLeastVmMemory = 256 * kMib;
constexpr const char* kUsualPlace = R"(%UserProfile%\.wslconfig)";

std::string windows_name(const Exam& exam, const fs::path& path) {
  return to_windows_path(path, exam.mounts).value_or(path);
}

// The user's Windows profile, or every profile when Windows cannot be asked.
std::vector<fs::path> find_profiles(const Exam& exam) {
  const std::string told = probe_windows(exam).text("profile");
  if (const auto own = from_windows_path(told, exam.mounts); own && !told.empty()) return {*own};
  const std::set<std::string> not_people{"All Users", "Default", "Default User", "Public",
                                         "desktop.ini"};
  auto profiles = exam.list(from_windows_path("C:", exam.mounts).value_or("/mnt/c") / "Users");
  std::erase_if(profiles,
                [&](const fs::path& path) { return not_people.contains(path.filename()); });
  return profiles;
}

void check_misplaced(const Exam& exam, const std::vector<fs::path>& profiles) {
  for (const fs::path& profile : profiles) {
    const bool has_real_one = exam.machine.exists(profile / ".wslconfig");
    for (const char* name :
         {".wslconfig.txt", ".wslconfig.ini", "wslconfig", "wslconfig.txt", "wsl.conf"}) {
      if (!exam.machine.exists(profile / name)) continue;
      const std::string file = windows_name(exam, profile / name);
      exam.report(has_real_one ? Level::note : Level::warning, "wslconfig.misnamed",
                  fmt::format("WSL ignores {}: it reads only .wslconfig", file),
                  has_real_one ? on_windows("move its settings into .wslconfig, or delete it")
                               : on_windows(fmt::format("run `ren \"{}\" .wslconfig`", file)) +
                                     then_restart_wsl());
    }
  }
  std::vector<fs::path> linux_folders = exam.list("/home");
  linux_folders.insert(linux_folders.end(), {"/root", "/etc"});
  for (const fs::path& folder : linux_folders) {
    const fs::path file = folder / ".wslconfig";
    // A link to the real file is only a convenience.
    if (!exam.machine.exists(file) || exam.mounts.find(file).kind == MountKind::windows) continue;
    exam.warning(
        "wslconfig.in_linux",
        fmt::format("WSL ignores {}: that file belongs on the Windows side", file.string()),
        in_linux(fmt::format(
            "run `mv -i {} {}`", shell_quote(file.string()),
            profiles.size() == 1 ? shell_quote(profiles[0].string() + "/") : "/mnt/c/Users/YOU/")) +
            then_restart_wsl());
  }
}

// 0 stands for the default, as it does for `memory`.
uint64_t size_setting(const WslFile& file, const char* name) {
  return parse_wsl_size(file.value("wsl2", name).value_or("")).value_or(0);
}

// The kernel keeps a few percent for itself.
bool shows_as(uint64_t asked, uint64_t seen) {
  return seen <= asked + 16 * kMib && seen + 128 * kMib >= asked / 10 * 9;
}

void check_in_force(const Exam& exam, const WslFile& file, const std::string& name,
                    std::optional<uint64_t> host_ram) {
  const Memory memory = read_memory(exam.machine);
  std::vector<std::string> differences;
  const uint64_t asked = size_setting(file, "memory");
  const uint64_t granted = std::max(kLeastVmMemory, std::min(asked, host_ram.value_or(asked)));
  if (asked > 0 && memory.total > 0 && !shows_as(granted, memory.total)) {
    differences.push_back(fmt::format("memory={}, but the VM has {}", *file.value("wsl2", "memory"),
                                      human_bytes(memory.total)));
  }
  // More swap than asked for may have been added from Linux.
  if (contains(exam.read("/proc/meminfo"), "SwapTotal") &&
      memory.swap_total < size_setting(file, "swap") / 10 * 9) {
    differences.push_back(fmt::format("swap={}, but the VM has {}", *file.value("wsl2", "swap"),
                                      human_bytes(memory.swap_total)));
  }
  const std::string processors = file.value("wsl2", "processors").value_or("");
  const int64_t cores =
      Fields(exam.read("/proc/cpuinfo"), ':').number("processor").value_or(-1) + 1;
  if (leading_number(processors) > 0 && cores > leading_number(processors)) {
    differences.push_back(fmt::format("processors={}, but the VM has {}", processors, cores));
  }
  if (differences.empty()) return;
  const bool may_exceed_pc = !host_ram && asked > memory.total;
  exam.warning("wslconfig.not_in_force",
               fmt::format("{} is not in force: it says {}", name, join(differences, "; ")),
               on_windows(fmt::format(
                   "run `wsl --shutdown`, wait 8 seconds and open WSL again{}",
                   may_exceed_pc ? "; if nothing changes, the PC has less RAM than that" : "")));
}

void check_choices(const Exam& exam, const WslFile& file, const std::string& name,
                   std::optional<uint64_t> host_ram) {
  const auto edit = [&](const std::string& change) {
    return on_windows(fmt::format("in {}, {}", name, change)) + then_restart_wsl();
  };
  const auto flag = [&](const char* section, const char* key) {
    return parse_wsl_boolean(file.value(section, key).value_or(""));
  };
  if (flag("wsl2", "gpuSupport") == false) {
    exam.error("wslconfig.gpu_off", name + " turns the GPU off", edit("remove `gpuSupport`"));
  }
  if (flag("experimental", "sparseVhd") == true) {
    exam.warning(
        "wslconfig.sparse_vhd",
        "sparseVhd is on. Sparse disks have lost data, and current WSL ignores the setting",
        edit("remove `sparseVhd`"));
  }
  const uint64_t asked = size_setting(file, "memory");
  if (host_ram && asked + 2 * kGib > *host_ram) {
    exam.warning("wslconfig.starves_windows",
                 fmt::format("memory={} leaves Windows under 2 GiB of the PC's {}, so Windows will "
                             "page the VM out",
                             file.value("wsl2", "memory").value_or(""), human_bytes(*host_ram)),
                 edit("lower `memory` as suggested under wslconfig.suggestion"));
  }
}

void suggest(const Exam& exam, const WslFile& file, const std::string& name,
             std::optional<uint64_t> host_ram) {
  if (!file.value("general", "instanceIdleTimeout").value_or("").starts_with('-')) {
    exam.note("wslconfig.idle_timeout",
              "WSL stops soon after its last terminal closes, even with a run in the background",
              on_windows(fmt::format("keep a terminal open, or set `instanceIdleTimeout=-1` under "
                                     "[general] in {}",
                                     name)));
  }
  const uint64_t asked = size_setting(file, "memory");
  const uint64_t vm_ram = read_memory(exam.machine).total;
  // By default the VM gets half.
  if (!host_ram && asked < kLeastVmMemory && vm_ram > kGib) host_ram = 2 * (vm_ram + vm_ram / 40);
  if (!host_ram) return;
  const int64_t pc = std::llround(static_cast<double>(*host_ram) / kGib);
  const int64_t memory = std::max(pc / 2, pc - std::max<int64_t>(4, pc / 4));
  if (asked >= memory * kGib / 10 * 8 && asked + 2 * kGib <= *host_ram) return;
  exam.note("wslconfig.suggestion",
            fmt::format("this PC has about {} GB of RAM, and WSL can safely have {} GB of it", pc,
                        memory),
            on_windows(fmt::format(
                "add or change these lines in {}:\n  [wsl2]\n  memory={}GB\n  swap={}GB\n"
                "  [general]\n  instanceIdleTimeout=-1",
                name, memory, std::max<int64_t>(4, memory / 4))) +
                then_restart_wsl());
}

void check_wslconfig(const Exam& exam) {
  std::vector<fs::path> profiles = find_profiles(exam);
  check_misplaced(exam, profiles);
  if (profiles.empty()) {
    return exam.note(
        "wslconfig.unreachable",
        ".wslconfig was not checked, because no Windows profile shows from here",
        in_linux("run `ferry doctor` in a WSL distribution that has drive C: mounted"));
  }
  const bool one_user = profiles.size() == 1;
  std::string name = one_user ? windows_name(exam, profiles[0] / ".wslconfig") : kUsualPlace;
  std::erase_if(profiles,
                [&](const fs::path& path) { return !exam.machine.exists(path / ".wslconfig"); });
  WslFile file;
  for (const fs::path& profile : profiles) {
    name = windows_name(exam, profile / ".wslconfig");
    file = check_wsl_syntax(exam, WslFileKind::wslconfig, exam.read(profile / ".wslconfig"), name);
  }
  if (profiles.size() > 1) {
    return exam.note(
        "wslconfig.several",
        "several Windows users have a .wslconfig, and Windows did not say which is yours");
  }
  const bool ask_ram = size_setting(file, "memory") > 0 && !exam.request.options.quick;
  const std::optional<uint64_t> host_ram =
      ask_ram || !exam.machine.is_live() ? probe_windows(exam, true).number("ram") : std::nullopt;
  check_in_force(exam, file, name, host_ram);
  check_choices(exam, file, name, host_ram);
  suggest(exam, file, name, host_ram);
}

void check_wsl_conf(const Exam& exam) {
  const auto bytes = exam.machine.read("/etc/wsl.conf");
  if (!bytes) return;
  const WslFile file = check_wsl_syntax(exam, WslFileKind::wsl_conf, *bytes, "/etc/wsl.conf");
  if (parse_wsl_boolean(file.value("gpu", "enabled").value_or("")) == false) {
    exam.error("wsl_conf.gpu_off", "/etc/wsl.conf turns the GPU off",
               in_linux("in /etc/wsl.conf, remove `enabled` under [gpu]") + then_restart_wsl());
  }
}

}  // namespace

void check_wsl_settings(Exam& exam) {
  if (!exam.environment.is_wsl()) return;
  if (!exam.environment.container) check_wsl_conf(exam);
  if (exam.on_wsl2()) check_wslconfig(exam);
}

}  // namespace ferry::doctor
