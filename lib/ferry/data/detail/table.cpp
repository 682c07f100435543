#include <ferry/data/detail/table.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/data/detail/names.h>

namespace ferry::detail {
namespace {

// Also of the invisible characters that come along from web pages and joined files.
std::string_view trim_cell(std::string_view cell) {
  for (size_t before = 0; before != cell.size();) {
    before = cell.size();
    cell = trim(cell);
    for (const std::string_view blank : {"\u00A0", "\u200B", "\u3000", "\uFEFF", "\x1A"}) {
      if (cell.starts_with(blank)) cell.remove_prefix(blank.size());
      if (cell.ends_with(blank)) cell.remove_suffix(blank.size());
    }
  }
  return cell;
}

// Takes one cell from the front of `text`, up to but without the character that ends it. False
// when its quote is never closed.
bool take_cell(std::string_view& text, char separator, std::string& cell) {
  cell.clear();
  while (text.starts_with(' ')) text.remove_prefix(1);
  // Excel's way of keeping leading zeros.
  if (text.starts_with("=\"")) text.remove_prefix(1);
  for (bool first = true; text.starts_with('"'); first = false) {
    const size_t close = text.find('"', 1);
    if (close == text.npos) return false;
    cell += text.substr(first ? 1 : 0, first ? close - 1 : close);
    text.remove_prefix(close + 1);
  }
  const char ends[] = {separator, '\n'};
  const std::string_view rest = text.substr(0, text.find_first_of(ends, 0, 2));
  cell += rest;
  text.remove_prefix(rest.size());
  return true;
}

// With spaces as separators, "my photos/a cat.jpg 3" is still one name and one label.
void join_spaced_name(std::vector<std::string>& cells) {
  std::erase(cells, "");
  const auto last = std::ranges::find_if(cells, is_image_name);
  if (last == cells.end() || last + 1 == cells.end()) return;
  cells = {join({cells.begin(), last + 1}, " "), join({last + 1, cells.end()}, " ")};
}

}  // namespace

Table::Table(std::string_view bytes, const std::string& file) {
  const std::optional<std::string> chinese = from_chinese_code_page(bytes);
  std::string text = decode_text(chinese ? *chinese : bytes);
  text.erase(text.find_last_not_of('\0') + 1);
  if (text.find('\0') != text.npos) {
    throw InputError(file + " is not a text file", "in Excel, save the sheet as \"CSV UTF-8\"");
  }
  char separator = 0;
  if (const size_t at = text.starts_with('"') ? 1 : 0;
      text.size() > at + 5 && text.compare(at, 4, "sep=") == 0) {
    separator = text[at + 4];
    text.erase(0, text.find('\n'));
  }
  if (separator == 0 || separator == '\n') separator = guess_separator(text);
  if (const size_t line = parse(text, separator)) {
    throw InputError(fmt::format("{}:{}: a quote is opened and never closed", file, line),
                     "close it; a quote inside a quoted cell is written twice");
  }
}

size_t Table::parse(std::string_view text, char separator) {
  std::vector<std::string> cells;
  for (size_t line = 1; !text.empty(); ++line) {
    const size_t first_line = line;
    cells.clear();
    for (bool more = true; more;) {
      if (!take_cell(text, separator, cells.emplace_back())) return line;
      line += std::ranges::count(cells.back(), '\n');
      more = text.starts_with(separator);
      text.remove_prefix(text.empty() ? 0 : 1);
    }
    if (separator == ' ') join_spaced_name(cells);
    add_row(cells, first_line);
  }
  return 0;
}

void Table::add_row(std::span<const std::string> cells, size_t line) {
  while (!cells.empty() && trim_cell(cells.back()).empty()) cells = cells.first(cells.size() - 1);
  if (cells.empty()) return;
  rows_.push_back({static_cast<uint32_t>(cell_starts_.size() - 1),
                   static_cast<uint32_t>(cells.size()), static_cast<uint32_t>(line)});
  for (const std::string& cell : cells) {
    cells_ += trim_cell(cell);
    cell_starts_.push_back(cells_.size());
  }
}

// The one that gives the most rows of one width, of two cells or more.
char Table::guess_separator(std::string_view text) {
  char best = ',';
  size_t best_score = 0;
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    Table start;
    start.parse(text.substr(0, 1 << 16), separator);
    std::map<size_t, size_t> scores;
    for (size_t row = 0; row < start.size(); ++row) {
      bool has_file = false;
      for (size_t column = 0; column < start.width(row); ++column)
        has_file |= is_image_name(start.cell(row, column));
      // Names and labels hold spaces and commas too, but a wrong split rarely frees a file name.
      if (start.width(row) >= 2) scores[start.width(row)] += has_file ? 4 : 1;
    }
    for (const auto& [width, score] : scores) {
      if (score <= best_score * (separator == ' ' ? 2 : 1)) continue;
      best = separator;
      best_score = score;
    }
  }
  return best;
}

std::string_view Table::cell(size_t row, size_t column) const {
  if (column >= rows_[row].width) return {};
  const size_t at = rows_[row].first_cell + column;
  return std::string_view(cells_).substr(cell_starts_[at], cell_starts_[at + 1] - cell_starts_[at]);
}

}  // namespace ferry::detail
