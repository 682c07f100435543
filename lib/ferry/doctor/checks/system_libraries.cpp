// The system's CUDA toolkit, cuDNN and TensorRT against the driver, the card and each other.
#include <fmt/core.h>

#include <ferry/base/text.h>
#include <ferry/doctor/checks/gpu.h>
#include <ferry/doctor/checks/probes.h>

namespace ferry::doctor {
namespace fs = std::filesystem;
namespace {

// The number after `#define NAME`.
int defined_number(const std::string& header, const std::string& name) {
  const std::string start = "#define " + name + " ";
  const size_t at = header.find(start);
  if (at == header.npos) return 0;
  return static_cast<int>(leading_number(header.substr(at + start.size(), 20)).value_or(0));
}

struct Installed {
  Version version;
  fs::path place;
};

std::optional<Installed> find_toolkit(const Exam& exam) {
  std::vector<fs::path> roots{exam.variable("CUDA_HOME"), "/usr/local/cuda"};
  const std::vector<fs::path> versioned = exam.list("/usr/local", "cuda-");
  roots.insert(roots.end(), versioned.rbegin(), versioned.rend());
  roots.emplace_back("/usr");
  for (const fs::path& root : roots) {
    if (root.empty()) continue;
    if (const int number = defined_number(exam.read(root / "include/cuda.h"), "CUDA_VERSION")) {
      return Installed{Version::of_cuda(number), root};
    }
    // The toolkit's own version is the first in either file.
    const std::string text = exam.read(root / "version.json") + exam.read(root / "version.txt");
    std::optional<Version> version;
    if (const size_t digit = text.find_first_of("0123456789"); digit != text.npos) {
      version = Version::parse(text.substr(digit));
    } else if (const std::string name = exam.machine.resolve(root).filename();
               name.starts_with("cuda-") && exam.machine.exists(root / "bin/nvcc")) {
      version = Version::parse(split(name, '-')[1]);
    }
    if (version) return Installed{version->without_patch(), root};
  }
  return std::nullopt;
}

// By the name of the library, such as libcudnn.so.9.1.0, or else by its header.
std::optional<Installed> find_library(const Exam& exam, const std::string& name, const char* header,
                                      const std::string& macro) {
  std::vector<fs::path> folders;
  const std::string library_path = exam.variable("LD_LIBRARY_PATH");
  for (const auto folder : split(library_path, ':')) folders.emplace_back(folder);
  folders.insert(folders.end(),
                 {"/usr/local/cuda/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"});
  for (const fs::path& folder : folders) {
    for (const fs::path& file : exam.list(folder, name + ".so.")) {
      const std::string suffix = file.filename().string().substr(name.size() + 4);
      const auto version = Version::parse(suffix);
      if (version && contains(suffix, ".")) return Installed{*version, folder};
    }
  }
  for (const fs::path folder :
       {"/usr/local/cuda/include", "/usr/include/x86_64-linux-gnu", "/usr/include"}) {
    const std::string text = exam.read(folder / header);
    const Version version{
        defined_number(text, macro + "_MAJOR"), defined_number(text, macro + "_MINOR"),
        defined_number(text, macro + "_PATCH") + defined_number(text, macro + "_PATCHLEVEL")};
    if (version.major > 0) return Installed{version, folder};
  }
  return std::nullopt;
}

// NVIDIA's packages say so in their version ("10.3.0.26-1+cuda12.5") or name ("libcudnn9-cuda-12").
std::optional<Version> cuda_of_package(const Exam& exam, const std::string& prefix) {
  const Fields packages = probe_packages(exam, prefix);
  for (const auto& [name, version] : packages.values()) {
    if (const size_t at = version.find("+cuda"); at != version.npos)
      return Version::parse(version.substr(at + 5));
    if (const size_t at = name.find("-cuda-"); at != name.npos)
      return Version::parse(name.substr(at + 6));
  }
  return std::nullopt;
}

struct SystemLibrary {
  Library library;
  std::string id;
  std::string title;
  Installed found;
  // That it was built for.
  std::optional<Version> cuda;
};

// Ferry trains with libtorch's own copies, so nothing here is an error.
void check_system_library(const Exam& exam, const Gpu& gpu, const SystemLibrary& installed,
                          const std::optional<Installed>& toolkit) {
  const Version version = installed.found.version;
  const std::string name =
      fmt::format("{} {} in {}", installed.title, version.text(), installed.found.place.string());
  bool sound = true;
  const auto warn = [&](const char* problem, const std::string& seen, const std::string& fix) {
    sound = false;
    exam.warning(
        installed.id + problem,
        fmt::format("{} {}. Programs that use it will fail; libtorch does not", name, seen), fix);
  };
  for (const Card& card : gpu.cards) {
    if (const std::string why = card_conflict(installed.library, version, card); !why.empty()) {
      warn(".card_unsupported", why,
           in_linux(fmt::format("replace it with {}",
                                releases_for(installed.library, card.capability))));
    }
  }
  const auto support = support_of(installed.library, version);
  const int oldest = installed.cuda ? installed.cuda->major : support ? support->oldest_cuda : 0;
  const int newest = installed.cuda ? installed.cuda->major : support ? support->newest_cuda : 0;
  if (gpu.driver_cuda && oldest > gpu.driver_cuda->major) {
    warn(".driver_too_old",
         fmt::format("needs CUDA {}, but the driver supports {}", oldest, gpu.driver_cuda->text()),
         install_driver(exam, installed.cuda.value_or(Version{oldest})));
  } else if (toolkit && newest > 0 &&
             (toolkit->version.major < oldest || toolkit->version.major > newest)) {
    warn(".toolkit_mismatch",
         fmt::format(
             "is built for CUDA {}, but the toolkit is {}",
             oldest == newest ? std::to_string(newest) : fmt::format("{} to {}", oldest, newest),
             toolkit->version.text()),
         in_linux(fmt::format("install a build of {} for CUDA {}", installed.title,
                              toolkit->version.major)));
  }
  if (sound) exam.ok(installed.id + ".version", name);
}

}  // namespace

void check_system_libraries(const Exam& exam, const Gpu& gpu) {
  const std::optional<Installed> toolkit = find_toolkit(exam);
  if (toolkit) {
    check_system_library(
        exam, gpu, {Library::cuda, "toolkit", "the CUDA toolkit", *toolkit, toolkit->version}, {});
    const auto& driver = gpu.driver_cuda;
    if (driver && toolkit->version.major == driver->major && toolkit->version > *driver) {
      exam.note("toolkit.driver_older",
                fmt::format("the CUDA toolkit {} is newer than the driver's {}: its programs run "
                            "only if they hold machine code for the card",
                            toolkit->version.text(), driver->text()),
                install_driver(exam, toolkit->version));
    }
  }
  if (const auto cudnn = find_library(exam, "libcudnn", "cudnn_version.h", "CUDNN")) {
    check_system_library(exam, gpu,
                         {Library::cudnn, "system_cudnn", "cuDNN", *cudnn,
                          cuda_of_package(exam, fmt::format("libcudnn{}", cudnn->version.major))},
                         toolkit);
  }
  if (const auto tensorrt = find_library(exam, "libnvinfer", "NvInferVersion.h", "NV_TENSORRT")) {
    check_system_library(
        exam, gpu,
        {Library::tensorrt, "tensorrt", "TensorRT", *tensorrt,
         cuda_of_package(exam, fmt::format("libnvinfer{}", tensorrt->version.major))},
        toolkit);
  }
}

}  // namespace ferry::doctor
