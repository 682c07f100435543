#include <ferry/data/layouts/table.h>

#include <csv.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <memory>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

constexpr size_t kMostJsonKeys = 4096;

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
  // This is Excel's way of keeping leading zeros.
  const bool is_formula = cell.size() >= 3 && cell.starts_with("=\"") && cell.ends_with('"');
  return is_formula ? cell.substr(2, cell.size() - 3) : cell;
}

// A quote that a later row happens to close makes one cell of all the rows between.
bool holds_other_rows(std::string_view cell, char separator) {
  const size_t line_end = cell.find('\n');
  if (line_end == cell.npos || cell.find(separator, line_end) == cell.npos) return false;
  return std::ranges::any_of(split(cell.substr(line_end), separator), is_image_name);
}

// With spaces as separators, "my photos/a cat.jpg 3" is still one name and one label.
void join_spaced_name(std::vector<std::string>& cells) {
  std::erase(cells, "");
  const auto last = std::ranges::find_if(cells, is_image_name);
  if (last == cells.end() || last + 1 == cells.end()) return;
  cells = {join({cells.begin(), last + 1}, " "), join({last + 1, cells.end()}, " ")};
}

}  // namespace

Table::Table(std::string text, const std::string& file) { read(std::move(text), file, "\t;,| "); }

Table Table::of_texts(std::string text, const std::string& file) {
  Table table;
  if (is_json_lines_name(file)) {
    table.read_json_lines(text, file);
  } else if (!table.read_plain_tsv(text)) {
    table.read(std::move(text), file, extension_of(file) == ".tsv" ? "\t" : ",\t;");
  }
  return table;
}

// In GLUE's files and many others, a line is a row, and a quote is part of its text. Excel and
// pandas quote the cells that hold one.
bool Table::read_plain_tsv(std::string_view text) {
  const std::vector<std::string_view> lines = split(text, '\n');
  const auto tabs = std::ranges::count(lines[0], '\t');
  const auto is_row = [&](std::string_view line) {
    return line.empty() || std::ranges::count(line, '\t') == tabs;
  };
  if (tabs == 0 || text.find('\0') != text.npos || !std::ranges::all_of(lines, is_row))
    return false;
  // An odd number of quotes shows that nothing has quoted the cells.
  const auto has_lone_quote = [](std::string_view line) {
    return std::ranges::count(line, '"') % 2 == 1;
  };
  const auto has_bare_quote = [](std::string_view line) {
    return std::ranges::any_of(split(line, '\t'), [](std::string_view cell) {
      return cell.find('"') != cell.npos && !(cell.starts_with('"') && cell.ends_with('"'));
    });
  };
  if (std::ranges::none_of(lines, has_lone_quote) && std::ranges::none_of(lines, has_bare_quote))
    return false;
  separator_ = '\t';
  for (size_t line = 0; line < lines.size(); ++line) {
    const std::vector<std::string_view> cells = split(lines[line], '\t');
    add_row(std::vector<std::string>(cells.begin(), cells.end()), line + 1);
  }
  return true;
}

void Table::read_json_lines(std::string_view text, const std::string& file) {
  using Json = nlohmann::ordered_json;
  std::vector<std::string> keys;
  size_t line = 0;
  rows_.emplace_back();
  for (const std::string_view piece : split(text, '\n')) {
    ++line;
    if (trim_cell(piece).empty()) continue;
    const auto is_flat = [](int depth, Json::parse_event_t, Json&) { return depth <= 2; };
    const Json object = Json::parse(trim_cell(piece), is_flat, /*allow_exceptions=*/false);
    if (!object.is_object()) {
      throw InputError(
          fmt::format("{}:{}: the line is not one JSON object", file, line),
          R"(write a line such as {"text": "a fine film", "label": "good"} for each text)");
    }
    std::vector<std::string> cells;
    for (const auto& item : object.items()) {
      const size_t column = std::ranges::find(keys, item.key()) - keys.begin();
      if (column == kMostJsonKeys)
        throw InputError(fmt::format("{}:{}: the lines have too many different keys", file, line));
      if (column == keys.size()) keys.push_back(item.key());
      cells.resize(std::max(cells.size(), column + 1));
      const Json& value = item.value();
      if (!value.is_null())
        cells[column] = value.is_string() ? value.get<std::string>() : value.dump();
      std::ranges::replace(cells[column], '\0', ' ');
    }
    add_row(cells, line);
  }
  // The header is known last, and takes the place that was kept for it.
  add_row(keys, 1);
  rows_.front() = rows_.back();
  rows_.pop_back();
}

void Table::read(std::string text, const std::string& file, std::string_view separators) {
  text.erase(text.find_last_not_of('\0') + 1);
  if (text.find('\0') != text.npos) {
    throw InputError(file + " is not a text file", "in Excel, save the sheet as \"CSV UTF-8\"");
  }
  if (const size_t at = text.starts_with('"') ? 1 : 0;
      text.size() > at + 5 && text.compare(at, 4, "sep=") == 0) {
    separator_ = text[at + 4];
    text.erase(0, text.find('\n'));
  }
  if (separator_ == 0 || separator_ == '\n') separator_ = guess_separator(text, separators);
  if (const size_t line = parse(text, separator_)) {
    throw InputError(fmt::format("{}:{}: a quote is not closed at the end of its cell", file, line),
                     "close it; a quote inside a quoted cell is written twice");
  }
}

size_t Table::parse(std::string_view text, char separator) {
  struct Pending {
    std::vector<std::string> cells;
    bool is_whole = false;
  };
  const auto on_cell = [](void* bytes, size_t size, void* row) {
    static_cast<Pending*>(row)->cells.emplace_back(
        std::string_view(static_cast<char*>(bytes), size));
  };
  const auto on_row = [](int /*end*/, void* row) { static_cast<Pending*>(row)->is_whole = true; };
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);

  // The text goes in line by line, so that each row knows where it starts.
  Pending row;
  size_t first_line = 1;
  size_t line = 0;
  for (const std::string_view piece : split(text, '\n')) {
    ++line;
    csv_parse(&parser, piece.data(), piece.size(), on_cell, on_row, &row);
    csv_parse(&parser, "\n", 1, on_cell, on_row, &row);
    if (!row.is_whole) continue;
    for (const std::string& cell : row.cells) {
      if (holds_other_rows(cell, separator)) return first_line;
    }
    if (separator == ' ') join_spaced_name(row.cells);
    add_row(row.cells, std::exchange(first_line, line + 1));
    row = {};
  }
  return first_line > line ? 0 : first_line;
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
char Table::guess_separator(std::string_view text, std::string_view separators) {
  char best = separators.size() == 1 ? separators[0] : ',';
  size_t best_score = 0;
  for (const char separator : separators) {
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
