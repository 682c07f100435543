// The ways in which labelled images are laid out in files.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/data/detail/names.h>
#include <ferry/data/detail/origin.h>

namespace ferry::detail {

struct Sample {
  uint32_t item = 0;
  int32_t label = 0;
  // Another item, where the layout has masks.
  uint32_t mask = 0;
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
  bool has_masks = false;
};

// Each gives nothing when the files are not laid out its way, and throws InputError when they
// are, but wrongly. `only`, unless empty, is the name of the one training file to consider.
std::optional<Layout> read_idx_files(const Origin& origin, std::string_view only = {});
std::optional<Layout> read_cifar_files(const Origin& origin);
std::optional<Layout> read_class_folders(const Origin& origin, const std::string& base,
                                         const std::string& val_split);

// Whichever fits; an InputError that says what was found instead when none does.
Layout recognise_layout(const Origin& origin, const std::string& val_split);

// The deepest folder that holds every file whose name `counts`: archives wrap their content in one
// or two.
std::string common_folder(const FileList& files, bool (*counts)(std::string_view name));

// Of "train" and "train_extra", the first.
std::optional<std::string> shortest_with_role(const std::vector<std::string>& splits,
                                              SplitRole role);

// The split that data.val_split names, which must be there; by default val, or else test.
std::optional<std::string> choose_val_split(const std::vector<std::string>& splits,
                                            const std::string& wanted, const Origin& origin);

// The class that `name` means: itself, or else the only one that differs just by letter case.
std::optional<int32_t> find_class(const std::vector<std::string>& classes, std::string_view name);

// "12 .txt, 3 .json": the commonest extensions among `files`.
std::string count_by_extension(const FileList& list, const std::vector<uint32_t>& files);

}  // namespace ferry::detail
