// Finds the one or two columns of a table that hold its texts.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/list_columns.h>

namespace ferry::detail {
namespace {

constexpr size_t kTextRowsExamined = 1000;

std::vector<size_t> texts_by_heading(const Table& table, size_t row) {
  constexpr std::array<std::array<std::string_view, 2>, 7> kPairs{{{"sentence1", "sentence2"},
                                                                   {"sentencea", "sentenceb"},
                                                                   {"text1", "text2"},
                                                                   {"texta", "textb"},
                                                                   {"premise", "hypothesis"},
                                                                   {"question1", "question2"},
                                                                   {"question", "sentence"}}};
  for (const auto& [first, second] : kPairs) {
    const auto one = column_named(table, row, {first});
    const auto other = column_named(table, row, {second});
    if (one && other) return {*one, *other};
  }
  const auto single = column_named(table, row,
                                   {"text", "sentence", "review", "content", "comment",
                                    "commenttext", "tweet", "message", "body", "document"});
  return single ? std::vector{*single} : std::vector<size_t>();
}

// Texts are mostly different from one another, and have spaces or letters outside ASCII.
std::vector<size_t> texts_by_content(const Table& table, size_t width) {
  const size_t rows = std::min(table.size(), kTextRowsExamined);
  const auto is_prose = [](unsigned char letter) { return letter == ' ' || letter >= 0x80; };
  std::vector<size_t> found;
  for (size_t column = 0; column < width; ++column) {
    std::set<std::string_view> texts;
    for (size_t row = 0; row < rows; ++row) {
      const std::string_view cell = table.cell(row, column);
      if (std::ranges::any_of(cell, is_prose)) texts.insert(cell);
    }
    if (3 * texts.size() > rows) found.push_back(column);
  }
  return found;
}

bool names_a_heading(const Table& table, const std::vector<std::string>& stated) {
  return !stated.empty() && !stated_column(table, std::nullopt, stated[0]);
}

// Any line may be a text, so rows of one cell are a title only above a row that names both the
// labels and the texts.
size_t skip_title(const Table& table, const std::vector<std::string>& stated) {
  for (size_t row = 0; row < std::min(table.size(), kMostRowsBeforeData); ++row) {
    if (table.width(row) <= 1) continue;
    const bool names_texts =
        stated.empty() ? !texts_by_heading(table, row).empty()
                       : stated_column(table, row, stated[0]) && names_a_heading(table, stated);
    return names_texts && label_heading(table, row) ? row : 0;
  }
  return 0;
}

// A heading is no number, and does not come again in its column.
bool starts_with_data(const Table& table) {
  for (size_t column = 0; column < table.width(0); ++column) {
    const std::string_view cell = table.cell(0, column);
    if (cell.empty()) continue;
    if (cell.find_first_not_of("0123456789+-.,") == cell.npos) return true;
    for (size_t row = 1; row < std::min(table.size(), kTextRowsExamined); ++row) {
      if (table.cell(row, column) == cell) return true;
    }
  }
  return false;
}

}  // namespace

Columns find_text_columns(const Table& table, const std::string& file,
                          const SourceOptions& options) {
  constexpr const char* kHint = "give it the header `text,label`, then a row for each text";
  if (table.size() == 0) throw InputError(file + " is empty", kHint);
  const std::vector<std::string>& stated = options.text_columns;
  if (stated.size() > 2)
    throw InputError("data.text_columns names more than two columns",
                     "join some of them in the file");
  const size_t top = skip_title(table, stated);
  std::vector<size_t> texts = texts_by_heading(table, top);
  const bool names_heading = names_a_heading(table, stated);
  Columns columns{.width = table.width(top)};
  if (names_heading || !texts.empty() || label_heading(table, top) || !starts_with_data(table)) {
    columns.header = top;
    columns.first_row = top + 1;
  }
  if (columns.first_row == table.size()) throw InputError(file + " has only a header", kHint);

  if (!stated.empty()) texts.clear();
  for (const std::string& name : stated) {
    texts.push_back(require_column(table, file, columns, "data.text_columns", name));
  }
  if (texts.empty()) {
    texts = texts_by_content(table, columns.width);
    if (texts.empty()) {
      throw InputError(file + " has no column that looks like text",
                       "name that column `text`, or set data.text_columns");
    }
    if (texts.size() > 1) {
      const auto name = [&](size_t at) { return columns.name_of(table, texts[at]); };
      throw InputError(
          fmt::format("{} has {} columns of text", file, texts.size()),
          fmt::format("for one, set for example {}; for pairs, {}",
                      shell_quote("data.text_columns=[" + name(0) + "]"),
                      shell_quote("data.text_columns=[" + name(0) + ", " + name(1) + "]")));
    }
  }
  columns.file = texts[0];
  if (texts.size() == 2) columns.second_text = texts[1];
  return columns;
}

}  // namespace ferry::detail
