#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <ferry/data/source.h>

namespace ferry::detail {

struct ListedFile {
  // From the root.
  std::string path;
  int32_t label = 0;
};

// Makes exactly these files the training samples, in this order. Of `options`, it takes the root,
// which is a folder, and how to stage it.
Source open_listed_source(const SourceOptions& options, const std::vector<ListedFile>& files,
                          std::vector<std::string> classes);

}  // namespace ferry::detail
