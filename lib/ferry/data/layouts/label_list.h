#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/data/layouts/list_targets.h>
#include <ferry/staging/names.h>

namespace ferry::detail {

// A CSV list of files and their labels.
struct LabelList {
  struct Row {
    // With forward slashes. In a table of texts, it is the sample as Dataset::read gives it.
    std::string path;
    // Or the path of its mask.
    std::string label;
    uint32_t line = 0;
    // `none` without a split column.
    SplitRole role = SplitRole::none;
    // Its row of the list's `targets`.
    uint32_t target = 0;
    std::string group;
  };

  std::string file;
  std::vector<Row> rows;
  // For tags or numbers, which the rows then have in place of labels.
  ListTargets targets;
  // Where its paths start, among the files of its origin.
  std::string folder;
  // The names of the columns that the rows' groups and texts are from.
  std::string group_column;
  std::vector<std::string> text_columns;
};

// Finds the columns by their headings, or else by what they hold. Where that is ambiguous, or a
// row is incomplete, the InputError names `file`, the line and the fix.
LabelList parse_label_list(std::string_view bytes, const std::string& file,
                           const SourceOptions& options);

// Returns the texts of a table that needs no labels. A .txt file has one on each line.
LabelList parse_unlabelled_texts(std::string_view bytes, const std::string& file,
                                 const SourceOptions& options);

}  // namespace ferry::detail
