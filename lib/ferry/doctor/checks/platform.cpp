// WSL1 or WSL2, containers, and the Windows underneath.
#include <fmt/core.h>

#include <ferry/base/text.h>
#include <ferry/doctor/checks/checks.h>
#include <ferry/doctor/checks/probes.h>
#include <ferry/doctor/detail/snapshot.h>
#include <ferry/doctor/detail/versions.h>

namespace ferry::doctor {
namespace {

// Windows 10 21H2, the first to pass the GPU into WSL2.
constexpr int kFirstBuildWithGpu = 19044;
constexpr Version kFirstKernelWithGpu{5, 10, 43};
constexpr uint64_t kSmallSharedMemory = 256 * kMib;

void check_system(const Exam& exam) {
  const std::string& kernel = exam.environment.kernel_release;
  if (exam.environment.system == System::wsl1) {
    const std::string name = exam.variable("WSL_DISTRO_NAME");
    return exam.error(
        "platform.wsl1", fmt::format("this is WSL1 (kernel {}), which has no GPU", kernel),
        on_windows(fmt::format("run `wsl --set-version {} 2`; `wsl -l -v` lists the names. "
                               "`wsl --set-default-version 2` converts no existing distribution",
                               name.empty() ? "NAME" : name)));
  }
  if (kernel.empty()) {
    return exam.warning(
        "platform.unknown",
        "/proc/sys/kernel/osrelease cannot be read, so WSL cannot be told from Linux",
        in_linux("mount /proc, or give --root the folder that holds proc/"));
  }
  const std::string distribution = distribution_name(exam.machine);
  exam.ok("platform.system",
          fmt::format("{}{}, {}kernel {}", exam.environment.container ? "a container on " : "",
                      exam.on_wsl2() ? "WSL2" : "Linux",
                      distribution.empty() ? "" : distribution + ", ", kernel));
  if (exam.on_wsl2() &&
      Version::parse(kernel).value_or(kFirstKernelWithGpu) < kFirstKernelWithGpu) {
    exam.warning("platform.old_kernel",
                 fmt::format("the WSL kernel {} is older than the {} that CUDA needs", kernel,
                             kFirstKernelWithGpu.text()),
                 on_windows("run `wsl --update`") + then_restart_wsl());
  }
}

void check_windows(const Exam& exam) {
  std::optional<int64_t> build = probe_windows(exam).number("build");
  // WSL1 names its kernel after the build: 4.4.0-19041-Microsoft.
  const auto parts = split(exam.environment.kernel_release, '-');
  if (!build && !exam.on_wsl2() && parts.size() > 1) build = leading_number(parts[1]);
  if (!build) return;
  // Windows 10 kept that number in its kernel's name through all later updates.
  const bool ambiguous = !exam.on_wsl2() && *build == 19041;
  if (*build >= kFirstBuildWithGpu || ambiguous) {
    return exam.ok("platform.windows",
                   fmt::format("Windows build {}{}", *build, ambiguous ? " or later" : ""));
  }
  exam.warning("platform.old_windows",
               fmt::format("Windows build {} cannot pass the GPU into WSL2; that needs build {} "
                           "(Windows 10 21H2) or later",
                           *build, kFirstBuildWithGpu),
               on_windows("install the feature update under Settings > Windows Update"));
}

std::optional<uint64_t> shared_memory_size(const Exam& exam) {
  const Mount& mount = exam.mounts.find("/dev/shm");
  if (mount.kind != MountKind::memory) return std::nullopt;
  const std::string size = Fields(mount.options, '=', ',').text("size");
  if (size.ends_with('k')) return leading_number(size).value_or(0) * 1024;
  const auto space = probe_space(exam, "/dev/shm");
  return space ? std::optional(space->total) : std::nullopt;
}

void check_shared_memory(const Exam& exam) {
  const auto size = shared_memory_size(exam);
  if (!size) return;
  const std::string seen = fmt::format("/dev/shm holds {}", human_bytes(*size));
  if (*size >= kSmallSharedMemory) return exam.ok("platform.shm", seen);
  exam.warning("platform.small_shm",
               seen + ", too little for data.stage=tmpfs, NCCL or PyTorch's DataLoader",
               in_linux(exam.environment.container
                            ? "start the container with `docker run --shm-size=4g ...`"
                            : "run `sudo mount -o remount,size=50% /dev/shm`"));
}

void check_clock(const Exam& exam) {
  if (!contains(probe_kernel_log(exam), "Time jumped backwards")) return;
  exam.note("platform.clock_jumped",
            "the clock has stepped backwards. Ferry times with a steady clock and orders "
            "checkpoints by step, but file times and builds can be off",
            on_windows("run `wsl --update`") + then_restart_wsl());
}

}  // namespace

void check_platform(Exam& exam) {
  check_system(exam);
  check_shared_memory(exam);
  if (!exam.environment.is_wsl()) return;
  check_windows(exam);
  check_clock(exam);
}

}  // namespace ferry::doctor
