// Option structs, as their `declare` functions show them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <ferry/config/config.h>
#include <ferry/config/keys.h>

namespace ferry {

// The declared members as a config file.
std::string write_yaml(const DeclareKeys& declare);

// The same values, as YAML text under their dotted keys.
std::map<std::string, std::string> write_flat(const DeclareKeys& declare);

// What each dotted key was declared `with`.
struct KeyTraits {
  std::map<std::string, unsigned> by_key;

  bool has(const std::string& key, detail::KeyTrait trait) const {
    return by_key.contains(key) && (by_key.at(key) & trait) == trait;
  }
};

KeyTraits traits_of(const DeclareKeys& declare);

struct KeyHelp {
  std::string key;
  std::string value;
  std::string meaning;
  std::vector<std::string> choices;
};

// In the order in which they are declared.
std::vector<KeyHelp> help_of(const DeclareKeys& declare);

// Holds options that were set in C++ to the rules of a config. Throws InputError.
void check_options(const DeclareKeys& declare);

}  // namespace ferry
