#include <ferry/platform/environment.h>

#include <ferry/base/text.h>

namespace ferry {
namespace {

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

System system_of(const Machine& machine, const std::string& release) {
  // Only the letter case tells the two apart.
  if (contains(release, "Microsoft")) return System::wsl1;
  if (contains(release, "microsoft") || contains(release, "WSL2")) return System::wsl2;
  // A kernel built by the user can have any name.
  const bool signs_of_wsl2 =
      machine.exists("/run/WSL") || machine.exists("/dev/dxg") ||
      contains(machine.read("/proc/self/mountinfo").value_or(""), "aname=drvfs") ||
      contains(machine.read("/proc/mounts").value_or(""), "aname=drvfs");
  return signs_of_wsl2 ? System::wsl2 : System::native;
}

bool in_container(const Machine& machine) {
  if (machine.exists("/.dockerenv") || machine.exists("/run/.containerenv")) return true;
  const std::string groups = machine.read("/proc/1/cgroup").value_or("");
  return contains(groups, "/docker/") || contains(groups, "kubepods") ||
         machine.variable("KUBERNETES_SERVICE_HOST").has_value();
}

}  // namespace

Environment detect_environment(const Machine& machine) {
  Environment found;
  found.kernel_release = trim(machine.read("/proc/sys/kernel/osrelease").value_or(""));
  found.system = system_of(machine, found.kernel_release);
  found.container = in_container(machine);
  found.interop = machine.exists("/proc/sys/fs/binfmt_misc/WSLInterop") ||
                  machine.exists("/proc/sys/fs/binfmt_misc/WSLInterop-late");
  return found;
}

const char* name_of(System system) {
  if (system == System::native) return "linux";
  return system == System::wsl1 ? "wsl1" : "wsl2";
}

}  // namespace ferry
