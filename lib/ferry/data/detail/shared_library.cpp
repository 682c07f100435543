#include <ferry/data/detail/shared_library.h>

#include <dlfcn.h>
#include <fmt/core.h>

#include <ferry/base/error.h>

namespace ferry::detail {

SharedLibrary::SharedLibrary(std::initializer_list<const char*> names, const std::string& purpose,
                             const std::string& package)
    : hint_("install it: sudo apt install " + package) {
  std::string reason;
  for (const char* name : names) {
    handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = dlerror();
  }
  throw Error(fmt::format("{} needs a library that cannot be loaded: {}", purpose, reason), hint_);
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr)
    throw Error(fmt::format("an installed library is too old to have {}", symbol), hint_);
  return address;
}

}  // namespace ferry::detail
