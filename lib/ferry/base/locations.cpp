#include <ferry/base/locations.h>

#include <dlfcn.h>
#include <link.h>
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

#ifdef FERRY_BUILD_FOLDER
constexpr const char* kBuildFolder = FERRY_BUILD_FOLDER;
#else
constexpr const char* kBuildFolder = nullptr;
#endif

// libferry.so, or the program or shared library that Ferry was linked into.
fs::path file_holding_this_code() {
  Dl_info code{};
  link_map* object = nullptr;
  const bool in_library = dladdr1(reinterpret_cast<void*>(&variable), &code,
                                  reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0 &&
                          *object->l_name != '\0';
  return fs::weakly_canonical(in_library ? object->l_name : "/proc/self/exe");
}

fs::path find_installation() {
  fs::path folder = file_holding_this_code().parent_path().parent_path();
  std::error_code ignored;
  if (kBuildFolder == nullptr || fs::exists(folder / "share/ferry", ignored)) return folder;
  return kBuildFolder;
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
  static const fs::path folder = find_installation();
  return folder;
}

}  // namespace ferry
