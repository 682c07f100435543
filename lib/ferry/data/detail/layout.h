// The ways in which labelled images are laid out in files.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/data/detail/origin.h>

namespace ferry::detail {

struct Sample {
  uint32_t item = 0;
  int32_t label = 0;
};

struct Layout {
  // "class folders", "IDX files".
  std::string kind;
  std::vector<std::string> classes;
  std::vector<Sample> train;
  std::vector<Sample> val;
  // Where `val` comes from, for the log.
  std::string val_origin;

  // The images, where they are not files of the Origin.
  std::shared_ptr<Items> pixels;
  // The folder that sample files are named from, so that a wrapping folder changes nothing.
  std::string base;
  // Files that a list names but that are not there. Their item numbers follow the Origin's.
  std::vector<std::string> missing;
  // Files that were used, though not as samples.
  std::vector<uint32_t> other_files;
};

// Each gives nothing when the files are not laid out its way, and throws InputError when they
// are, but wrongly. `only`, unless empty, is the name of the one training file to consider.
std::optional<Layout> read_idx_files(const Origin& origin, std::string_view only = {});
std::optional<Layout> read_cifar_files(const Origin& origin);
std::optional<Layout> read_class_folders(const Origin& origin, const std::string& base);

// Whichever fits; an InputError that says what was found instead when none does.
Layout recognise_layout(const Origin& origin);

// The class that `name` means: itself, or else the only one that differs just by letter case.
std::optional<int32_t> find_class(const std::vector<std::string>& classes, std::string_view name);

// "12 .txt, 3 .json": the commonest extensions among `files`.
std::string count_by_extension(const FileList& list, const std::vector<uint32_t>& files);

}  // namespace ferry::detail
