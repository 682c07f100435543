// Which libcuda the loader finds, and what hides the real one.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ferry/base/text.h>
#include <ferry/doctor/checks/gpu.h>
#include <ferry/doctor/checks/probes.h>

namespace ferry::doctor {
namespace fs = std::filesystem;
namespace {

constexpr const char* kLibrary = "libcuda.so.1";
constexpr const char* kWslFolder = "/usr/lib/wsl/lib";
constexpr int kStubLibraryError = 34;

struct SearchedFolder {
  fs::path path;
  // The file that lists it; empty for LD_LIBRARY_PATH and the loader's own folders.
  fs::path listed_in;
};

std::vector<std::string> library_path(const Exam& exam) {
  const std::string value = exam.variable("LD_LIBRARY_PATH");
  std::vector<std::string> folders;
  for (const auto folder : split(value, ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

// In the loader's order.
std::vector<SearchedFolder> searched_folders(const Exam& exam) {
  std::vector<SearchedFolder> folders;
  for (const std::string& folder : library_path(exam)) folders.push_back({folder});
  std::vector<fs::path> lists = exam.list("/etc/ld.so.conf.d");
  // A capture may lack the lists; WSL adds its folder unless told not to.
  if (lists.empty() && !exam.machine.is_live() && exam.on_wsl2()) folders.push_back({kWslFolder});
  lists.emplace_back("/etc/ld.so.conf");
  for (const fs::path& list : lists) {
    const std::string text = list.extension() == ".conf" ? exam.read(list) : "";
    for (const auto line : split(text, '\n')) {
      const bool other_word_size = contains(line, "i386") || contains(line, "lib32");
      if (trim(line).starts_with('/') && !other_word_size) folders.push_back({trim(line), list});
    }
  }
  for (const char* own :
       {"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"}) {
    folders.push_back({own});
  }
  return folders;
}

std::vector<fs::path> find_copies(const Exam& exam, const char* name) {
  std::vector<fs::path> copies;
  std::set<fs::path> seen;
  for (const SearchedFolder& folder : searched_folders(exam)) {
    const fs::path file = folder.path / name;
    if (exam.machine.exists(file) && seen.insert(exam.machine.resolve(file)).second) {
      copies.push_back(file);
    }
  }
  return copies;
}

std::vector<std::string> linux_driver_packages(const Exam& exam) {
  std::vector<std::string> names;
  for (const char* prefix : {"cuda-drivers", "libcuda1", "libnvidia-compute-", "nvidia-driver"}) {
    const Fields packages = probe_packages(exam, prefix);
    for (const auto& package : packages.values()) names.push_back(package.first);
  }
  return names;
}

bool is_from_windows(const Exam& exam, const fs::path& file) {
  return is_within(exam.machine.resolve(file), "/usr/lib/wsl");
}

bool is_in_folder_named(const Exam& exam, const fs::path& file, const char* name) {
  const std::string part = fmt::format("/{}/", name);
  return contains(file.native(), part) || contains(exam.machine.resolve(file).native(), part);
}

std::string how_to_remove(const Exam& exam, const fs::path& file) {
  if (contains(exam.variable("LD_PRELOAD"), "libcuda")) return in_linux("run `unset LD_PRELOAD`");
  const fs::path folder = file.parent_path();
  if (std::string step = remove_from_library_path(exam, folder); !step.empty()) return step;
  const bool system_folder = is_within(folder, "/lib") || is_within(folder, "/usr/lib");
  const std::vector<std::string> packages = linux_driver_packages(exam);
  if (exam.environment.is_wsl() && system_folder && !packages.empty()) {
    return in_linux(
        fmt::format("run `sudo apt remove --purge {}`. Under WSL install only "
                    "cuda-toolkit-X-Y, never cuda or cuda-drivers",
                    join(packages, " ")));
  }
  for (const SearchedFolder& searched : searched_folders(exam)) {
    if (searched.path != folder || searched.listed_in.empty() || system_folder) continue;
    return in_linux(fmt::format("remove {} from {}, then run `sudo ldconfig`", folder.string(),
                                searched.listed_in.string()));
  }
  return in_linux(
      fmt::format("move {}/libcuda.so* away, then run `sudo ldconfig`", folder.string()));
}

// The PCI vendors of the display cards; under WSL, of the Windows drivers that it shares.
std::set<std::string> card_vendors(const Exam& exam) {
  std::set<std::string> vendors;
  for (const fs::path& device : exam.list("/sys/bus/pci/devices")) {
    if (!exam.read(device / "class").starts_with("0x03")) continue;
    const Fields names("0x10de=NVIDIA\n0x1002=AMD\n0x8086=Intel");
    vendors.insert(names.text(std::string(trim(exam.read(device / "vendor")))));
  }
  for (const fs::path& driver : exam.list("/usr/lib/wsl/drivers")) {
    const std::string name = driver.filename();
    if (name.starts_with("iigd_")) vendors.insert("Intel");
    if (name.starts_with("u0") || name.starts_with("amdwddm")) vendors.insert("AMD");
  }
  vendors.erase("");
  return vendors;
}

void report_none_loads(const Exam& exam) {
  // It was not captured.
  if (!exam.machine.exists("/usr")) return;
  const fs::path from_windows = fs::path(kWslFolder) / kLibrary;
  if (!exam.machine.exists(from_windows))
    return report_no_gpu(exam, "no libcuda.so.1 is installed");
  exam.error(
      "gpu.libcuda_not_found",
      fmt::format("the driver is at {}, but the loader does not find it", from_windows.string()),
      in_linux(fmt::format("run `echo {} | sudo tee /etc/ld.so.conf.d/ld.wsl.conf && sudo "
                           "ldconfig`, and remove any `ldconfig=false` or "
                           "`appendLibPath=false` from /etc/wsl.conf",
                           kWslFolder)));
}

// Copies that do not load today, but that another program or the next `ldconfig` may pick.
void check_bystanders(const Exam& exam, const fs::path& loaded) {
  std::vector<fs::path> copies = find_copies(exam, kLibrary);
  for (fs::path& unversioned : find_copies(exam, "libcuda.so"))
    copies.push_back(std::move(unversioned));
  std::set<fs::path> folders{exam.machine.resolve(loaded.parent_path())};
  for (const fs::path& file : copies) {
    if (!folders.insert(exam.machine.resolve(file.parent_path())).second) continue;
    if (is_in_folder_named(exam, file, "stubs")) {
      exam.warning("gpu.stub_on_path",
                   fmt::format("{} is a stub for linking, and a program that opens it sees no GPU",
                               file.string()),
                   how_to_remove(exam, file));
    } else if (exam.on_wsl2() && !exam.environment.container && !is_from_windows(exam, file)) {
      exam.warning("gpu.linux_driver",
                   fmt::format("{} is a Linux driver, which cannot work under WSL; a program that "
                               "opens it sees no GPU",
                               file.string()),
                   how_to_remove(exam, file));
    }
  }
}

// NVIDIA's container runtime mounts the Windows driver into the system's own folder.
bool shadows_windows_driver(const Exam& exam, const fs::path& loaded, const Fields& driver) {
  if (!exam.on_wsl2() || is_from_windows(exam, loaded) || driver.number("init") == 0) return false;
  return !exam.environment.container || is_in_folder_named(exam, loaded, "compat") ||
         !linux_driver_packages(exam).empty();
}

}  // namespace

std::string remove_from_library_path(const Exam& exam, const fs::path& folder) {
  std::vector<std::string> kept = library_path(exam);
  const auto removed = std::erase_if(kept, [&](const std::string& entry) {
    return exam.machine.resolve(entry) == exam.machine.resolve(folder);
  });
  if (removed == 0) return {};
  return in_linux(
      fmt::format("take {} off LD_LIBRARY_PATH, here and in ~/.bashrc: `{}`", folder.string(),
                  kept.empty() ? "unset LD_LIBRARY_PATH"
                               : "export LD_LIBRARY_PATH=" + shell_quote(join(kept, ":"))));
}

void report_no_gpu(const Exam& exam, const std::string& seen) {
  std::set<std::string> vendors = card_vendors(exam);
  const bool has_nvidia = vendors.erase("NVIDIA") > 0;
  const std::string pass_in = in_linux(
      "start the container with `docker run --gpus all ...`; outside Docker Desktop that "
      "needs the NVIDIA Container Toolkit on the host");
  if (exam.environment.container && (has_nvidia || exam.on_wsl2())) {
    return exam.warning("gpu.not_passed_in", "no GPU was passed into this container: " + seen,
                        pass_in);
  }
  if (has_nvidia) {
    return exam.error("gpu.no_driver", "this PC has an NVIDIA card, but " + seen,
                      install_driver(exam));
  }
  if (!vendors.empty()) {
    return exam.note(
        "gpu.other_vendor",
        fmt::format("the graphics are from {}, and Ferry's GPU path needs NVIDIA's CUDA ({})",
                    join({vendors.begin(), vendors.end()}, " and "), seen),
        in_linux("train on the CPU, which device=auto does by itself") + "\n" +
            on_windows("to predict on this card, run an ONNX model with ONNX Runtime's DirectML "
                       "provider") +
            (exam.on_wsl2() ? "\n" + install_driver(exam) + ", if the PC also has an NVIDIA card"
                            : ""));
  }
  if (exam.on_wsl2()) {
    return exam.warning("gpu.no_driver", "Windows shares no NVIDIA driver with WSL: " + seen,
                        install_driver(exam));
  }
  exam.note("gpu.none",
            fmt::format("no NVIDIA GPU is visible ({}), so training runs on the CPU", seen),
            exam.environment.container ? pass_in + ", if the host has one" : "");
}

bool check_libcuda(const Exam& exam, const Fields& driver) {
  const std::vector<fs::path> copies = find_copies(exam, kLibrary);
  const std::string open_error = driver.text("open_error");
  const bool none_found = open_error.starts_with("libcuda.so.1: cannot open");
  if (none_found || (copies.empty() && !driver.has("library") && open_error.empty())) {
    report_none_loads(exam);
    check_bystanders(exam, "/");
    return false;
  }
  const fs::path loaded = driver.has("library") ? fs::path(driver.text("library"))
                          : copies.empty()      ? fs::path(kLibrary)
                                                : copies.front();
  std::vector<std::string> hidden;
  for (const fs::path& copy : copies) {
    if (exam.machine.resolve(copy) != exam.machine.resolve(loaded)) hidden.push_back(copy);
  }
  const std::string seen =
      fmt::format("{} {}{}", loaded.string(), open_error.empty() ? "loads" : "comes first",
                  hidden.empty() ? "" : ", ahead of " + join(hidden));

  if (is_in_folder_named(exam, loaded, "stubs") || driver.number("init") == kStubLibraryError ||
      (driver.has("library") && !driver.has("init"))) {
    exam.error("gpu.libcuda_stub", seen + ": it is a stub for linking, not a driver",
               how_to_remove(exam, loaded));
  } else if (shadows_windows_driver(exam, loaded, driver)) {
    exam.error("gpu.libcuda_shadowed",
               seen + ": it is a Linux driver, and under WSL only Windows's own works",
               how_to_remove(exam, loaded));
  } else if (!hidden.empty() && driver.number("init").value_or(0) != 0 &&
             !is_from_windows(exam, loaded)) {
    exam.error("gpu.libcuda_shadowed",
               fmt::format("{}, and fails with CUDA error {}", seen, driver.text("init")),
               how_to_remove(exam, loaded));
  } else if (!open_error.empty()) {
    const std::string step = remove_from_library_path(exam, loaded.parent_path());
    exam.error("gpu.libcuda_broken", fmt::format("{}, but cannot be opened: {}", seen, open_error),
               step.empty() ? install_driver(exam) : step);
  } else {
    exam.ok("gpu.libcuda", seen);
    check_bystanders(exam, loaded);
    return true;
  }
  return false;
}

}  // namespace ferry::doctor
