// Option structs, as their `declare` functions show them.
#pragma once

#include <map>
#include <string>

#include <ferry/config/config.h>

namespace ferry {

// The declared members as a config file.
std::string write_yaml(const DeclareKeys& declare);

// The same values, as YAML text under their dotted keys.
std::map<std::string, std::string> write_flat(const DeclareKeys& declare);

// Holds options that were set in C++ to the rules of a config. Throws InputError.
void check_options(const DeclareKeys& declare);

}  // namespace ferry
