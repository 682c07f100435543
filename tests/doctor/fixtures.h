#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include <ferry/base/locations.h>
#include <ferry/platform/process.h>

#include "support/support.h"

namespace ferry::test {

// A copy of a healthy machine's tree, to be spoilt.
struct Tree : TempDir {
  explicit Tree(const std::string& name) {
    std::filesystem::copy("tests/doctor/trees/" + name, path(),
                          std::filesystem::copy_options::recursive);
  }
};

// Ferry's cache, while this lives.
struct OwnCache {
  OwnCache() { setenv("FERRY_CACHE_DIR", cache.path().c_str(), 1); }
  ~OwnCache() { unsetenv("FERRY_CACHE_DIR"); }

  TempDir cache;
};

// A folder that holds the fake driver under the real one's names.
struct FakeDriver : TempDir {
  FakeDriver() {
    for (const char* name : {"libcuda.so.1", "libnvidia-ml.so.1"}) {
      std::filesystem::copy_file(installation_folder() / "lib/libfake_nvidia.so", path() / name);
    }
  }

  // Runs one of this program's hidden cases with that driver, which no later case must meet.
  ChildResult run_case(const std::string& name, const std::string& fault) const {
    return run_child({std::filesystem::read_symlink("/proc/self/exe"), name}, options(fault));
  }

  ChildOptions options(const std::string& fault) const {
    return {.timeout_seconds = 120,
            .environment = {"LD_LIBRARY_PATH=" + path().string(), "FAKE_NVIDIA=" + fault}};
  }
};

}  // namespace ferry::test
