#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::detail {

// The cells of a CSV file as Excel, Notepad or a script saved it, with
// commas, semicolons, tabs, bars or spaces between. Cells are trimmed, and empty rows left out.
class Table {
 public:
  // An unclosed quote or binary content is an InputError that names `file`.
  Table(std::string text, const std::string& file);

  // For cells that hold sentences, in which spaces and bars separate nothing. It also takes JSON
  // Lines, whose keys become a header.
  static Table of_texts(std::string text, const std::string& file);

  char separator() const { return separator_; }

  size_t size() const { return rows_.size(); }
  // Without the empty cells at its end.
  size_t width(size_t row) const { return rows_[row].width; }
  // Empty beyond the row's width.
  std::string_view cell(size_t row, size_t column) const;
  // Where the row starts in the file, from 1.
  size_t line(size_t row) const { return rows_[row].line; }

 private:
  struct Row {
    uint32_t first_cell = 0;
    uint32_t width = 0;
    uint32_t line = 0;
  };

  Table() = default;
  // Returns the line of a quote that is not closed, or 0.
  size_t parse(std::string_view text, char separator);
  void add_row(std::span<const std::string> cells, size_t line);
  void read(std::string text, const std::string& file, std::string_view separators);
  bool read_plain_tsv(std::string_view text);
  void read_json_lines(std::string_view text, const std::string& file);
  static char guess_separator(std::string_view text, std::string_view separators);

  char separator_ = 0;
  std::string cells_;
  std::vector<uint32_t> cell_starts_{0};
  std::vector<Row> rows_;
};

}  // namespace ferry::detail
