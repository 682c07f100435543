#include <ferry/base/locations.h>

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace ferry {
namespace fs = std::filesystem;
namespace {

fs::path variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path file_holding_this_code() {
  Dl_info code{};
  const bool in_library = dladdr(reinterpret_cast<void*>(&variable), &code) != 0 &&
                          fs::path(code.dli_fname).filename().string().starts_with("libferry");
  return fs::weakly_canonical(in_library ? code.dli_fname : "/proc/self/exe");
}

}  // namespace

fs::path cache_folder() {
  if (const fs::path own = variable("FERRY_CACHE_DIR"); !own.empty()) return fs::absolute(own);
  if (const fs::path xdg = variable("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "ferry";
  if (const fs::path home = variable("HOME"); home.is_absolute()) return home / ".cache/ferry";
  return "/var/tmp/ferry-" + std::to_string(getuid());
}

// A build tree has links to the checkout's folders here.
fs::path shipped_folder() { return installation_folder() / "share/ferry"; }

fs::path installation_folder() {
  static const fs::path folder = file_holding_this_code().parent_path().parent_path();
  return folder;
}

}  // namespace ferry
