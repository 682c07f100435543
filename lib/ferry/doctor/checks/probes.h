// What no file tells: answers from Windows, the driver, libtorch and the kernel. A captured tree
// keeps each as /probes/NAME, in `name=value` lines; without that file the answer is empty, and
// the checks draw no conclusion from it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ferry/doctor/checks/exam.h>
#include <ferry/platform/disk.h>

namespace ferry::doctor {

// "windows": `profile`, `build`, and with `ask_ram`, which takes a second, `ram`.
Fields probe_windows(const Exam& exam, bool ask_ram = false);

// A probe that did not finish has `failure`, as describe_failure() words it.
struct GpuProbes {
  // "driver": as ask_cuda_driver() answers, and from NVML `version`, `busy` and `memory_used`.
  Fields driver;
  // "torch": as `ferry-torch probe` prints, or `absent` when there is no such program.
  Fields torch;
};
GpuProbes probe_gpu(const Exam& exam);

// "proof": as `ferry-torch probe --proof` prints.
Fields probe_proof(const Exam& exam);

// "config": `problem` and `hint`, when training would refuse the config.
Fields probe_config(const Exam& exam);

// "space": `total` and `free` bytes after each mount point and a dot, and after "host." the
// members of HostDrive.
std::optional<DiskSpace> probe_space(const Exam& exam, const std::filesystem::path& path);

// The size of ext4.vhdx; in "space", `host.disk_bytes`.
std::optional<uint64_t> probe_virtual_disk(const Exam& exam, const HostDrive& drive);

// /var/log/kern.log, which outlives a restart, and then what the kernel holds now.
std::string probe_kernel_log(const Exam& exam);

// As cache_folder(), for the machine examined.
std::filesystem::path probe_cache_folder(const Exam& exam);

// Installed Debian packages whose names start with `prefix`: each one's version under its name.
Fields probe_packages(const Exam& exam, std::string_view prefix);

}  // namespace ferry::doctor
