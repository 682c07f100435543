// The ways in which labelled images are laid out in files.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/data/source.h>
#include <ferry/staging/names.h>
#include <ferry/staging/origin.h>

namespace ferry::detail {

struct Sample {
  uint32_t item = 0;
  int32_t label = 0;
  // Its mask's item, or its row of the layout's `values`. An image with no mask file has its own
  // item here.
  uint32_t target = 0;
};

struct Layout {
  // "class folders", "IDX files".
  std::string kind;
  std::vector<std::string> classes;
  std::vector<Sample> train;
  std::vector<Sample> val;
  // Where `val` comes from, for the log.
  std::string val_origin;
  bool is_held_out = false;

  // The data's own validation split, where a fold has taken its place.
  std::vector<Sample> unused;

  // The images or texts, where they are not files of the Origin.
  std::shared_ptr<Items> pixels;
  // The masks, where they are not files of the Origin.
  std::shared_ptr<Items> drawn_masks;
  // The folder that sample files are named from, so that a wrapping folder changes nothing.
  std::string base;
  // Files that a list names but that are not there. Their item numbers follow the Origin's.
  std::vector<std::string> missing;
  // Files that were used, though not as samples.
  std::vector<uint32_t> other_files;
  TargetKind target = TargetKind::label;
  // For tags and numbers: rows with a value for each of `classes`.
  std::shared_ptr<std::vector<float>> values;

  // The name of a list's column of groups, and what it holds for each item.
  std::string group_column;
  std::map<uint32_t, std::string> listed_groups;
  // The names of the columns that the samples are from, if those are texts.
  std::vector<std::string> text_columns;

  const char* noun() const { return text_columns.empty() ? "images" : "texts"; }
  bool has_mask_files() const { return target == TargetKind::mask && !drawn_masks; }
  std::span<const float> values_of(const Sample& sample) const {
    if (!values) return {};
    return std::span(*values).subspan(sample.target * classes.size(), classes.size());
  }
  // Counts the samples that have each label or tag, or a known value for each number.
  std::vector<int64_t> count_by_class(const std::vector<Sample>& samples) const;
};

// What a reader of one layout made of the files. A reader throws InputError where they are laid out
// its way, but wrongly.
struct Reading {
  std::optional<Layout> layout;
  // Otherwise, what it missed.
  std::string why_not;
};

inline StagingOptions staging_of(const SourceOptions& options) {
  return {options.stage, options.stage_threads, options.encoding};
}

// The deepest folder that holds all of `members`.
std::string common_folder(const FileList& files, const std::vector<uint32_t>& members);

// The deepest folder that holds every image: archives wrap their content in one or two.
std::string image_folder(const FileList& files);

// The deepest folder that holds every image, and every list that may label them.
std::string base_folder(const FileList& files);

// The lists in `folder` that may label the training images; only those named so, if there are any.
std::vector<uint32_t> lists_in(const FileList& files, const std::string& folder);

size_t count_images(const FileList& files);

// Of "train" and "train_extra", the first.
std::optional<std::string> shortest_with_role(const std::vector<std::string>& splits,
                                              SplitRole role);

// The split that data.val_split names, which must be there; by default val, or else test.
std::optional<std::string> choose_val_split(const std::vector<std::string>& splits,
                                            const std::string& wanted, const Origin& origin);

// The splits that may serve for validation, the most wanted first.
std::vector<SplitRole> validation_roles(const SourceOptions& options);

std::string read_text(const Origin& origin, uint32_t file, const SourceOptions& options);

// Returns the lines of a text file that are not blank, and notes the file as used. Returns nothing
// where there is no such file.
std::optional<std::vector<std::string>> read_lines(const Origin& origin, const std::string& path,
                                                   const SourceOptions& options, Layout& layout);

// Warns of classes that differ only by letter case. `place` is where they were read.
void warn_of_spellings(const std::vector<std::string>& classes, const std::string& place);

// The class that `name` means: itself, or else the only one that differs just by letter case.
std::optional<int32_t> find_class(const std::vector<std::string>& classes, std::string_view name);

// "12 .txt, 3 .json": the commonest extensions among `files`.
std::string count_by_extension(const FileList& list, const std::vector<uint32_t>& files);

}  // namespace ferry::detail
