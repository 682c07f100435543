#pragma once

#include <string>

#include <ferry/platform/machine.h>

namespace ferry {

enum class System { wsl1, wsl2, native };

struct Environment {
  System system = System::native;
  bool container = false;
  // Whether Windows programs can be started from here.
  bool interop = false;
  std::string kernel_release;

  bool is_wsl() const { return system != System::native; }
};

Environment detect_environment(const Machine& machine = {});

// "wsl1", "wsl2" or "linux".
const char* name_of(System system);

}  // namespace ferry
