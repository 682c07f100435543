// Finds what each column of a list holds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ferry/data/layouts/table.h>
#include <ferry/data/source.h>

namespace ferry::detail {

constexpr const char* kFormatHint = "give it the header `file,label`, then a row for each image";

// How far down a title and notes may push the header.
constexpr size_t kMostRowsBeforeData = 32;

struct Columns {
  std::optional<size_t> header;
  size_t first_row = 0;
  // Or that of the texts.
  size_t file = 0;
  std::optional<size_t> second_text;
  // Those that are stated or, for tags and numbers, all that may hold them.
  std::vector<size_t> labels;
  std::optional<size_t> split;
  // Whether the split column is true for validation, rather than a split's name.
  bool split_is_flag = false;
  // The column that data.group names, or else one whose heading suggests groups.
  std::optional<size_t> group;
  bool is_group_stated = false;
  size_t width = 0;

  // Returns its heading, or else its number from 1.
  std::string name_of(const Table& table, size_t column) const {
    const std::string heading(header ? table.cell(*header, column) : "");
    return heading.empty() ? std::to_string(column + 1) : heading;
  }
};

// Where the columns are ambiguous, these throw an InputError that names `file` and the fix.
Columns find_columns(const Table& table, const std::string& file, const SourceOptions& options);
// This finds only the header and the texts.
Columns find_text_columns(const Table& table, const std::string& file,
                          const SourceOptions& options);

// "File Name" and "file_name" are both "filename". Digits count, for `y1` is not `y`.
std::string heading_key(std::string_view heading);

// Returns the column whose heading comes first among `headings`.
std::optional<size_t> column_named(const Table& table, size_t row,
                                   std::initializer_list<std::string_view> headings);
std::optional<size_t> label_heading(const Table& table, size_t row);
std::optional<size_t> image_column(const Table& table, size_t row);

// These take a heading, or a column's number from 1.
std::optional<size_t> stated_column(const Table& table, std::optional<size_t> header,
                                    const std::string& name);
size_t require_column(const Table& table, const std::string& file, const Columns& columns,
                      const char* key, const std::string& name);

// Returns the heading of the only column that holds 1, if all the others hold 0.
std::optional<std::string_view> hot_heading(const Table& table, size_t row, const Columns& columns);

}  // namespace ferry::detail
