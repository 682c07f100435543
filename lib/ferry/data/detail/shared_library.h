// Libraries that few runs need are loaded on first use, which keeps start-up quick.
#pragma once

#include <initializer_list>
#include <string>

namespace ferry::detail {

// Stays loaded for the life of the process.
class SharedLibrary {
 public:
  // Loads the first of `names` that is installed, or throws an Error that names `package`.
  SharedLibrary(std::initializer_list<const char*> names, const std::string& purpose,
                const std::string& package);

  template <class Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  void* handle_ = nullptr;
  std::string hint_;
};

}  // namespace ferry::detail

// Declares a member that points to the function of the same name in the member `library`.
#define FERRY_IMPORT(name)       \
  decltype(::name)* const name = \
      library.find<decltype(::name)>(#name)  // NOLINT(bugprone-macro-parentheses)
