// What a Python caller asks for, as the keys of a config.
#pragma once

#include <map>
#include <string>

#include <ferry/data/source.h>
#include <ferry/loader/host/options.h>

namespace ferry::python {

// Keys such as "data.batch_size", with their values as YAML.
using FlatOptions = std::map<std::string, std::string>;

struct Request {
  // A wrong key or value is an InputError.
  explicit Request(const FlatOptions& options = {});

  FlatOptions flat() const;

  SourceOptions source;
  LoaderOptions loader;

 private:
  void declare_keys(Keys& keys);
};

}  // namespace ferry::python
