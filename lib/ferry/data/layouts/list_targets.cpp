#include <ferry/data/layouts/list_targets.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>

namespace ferry::detail {
namespace {
using TargetColumns = std::vector<TargetColumn>;

// Of the table of images by tags. Beyond it, the cells are more likely names or sentences.
constexpr size_t kMostTagValues = 500'000'000;

bool is_unknown(std::string_view cell) {
  return cell.size() <= 4 && is_one_of(ascii_lower(cell), {"", "na", "n/a", "#n/a", "nan", "null"});
}

// Returns the fraction of a column's known cells that `fit`; NaN if it has none.
double fraction_that(const TargetCells& cells, const TargetColumn& column, const auto& fit) {
  double known = 0;
  double fitting = 0;
  for (const size_t row : cells.rows) {
    const std::string_view cell = cells.table.cell(row, column.index);
    if (is_unknown(cell)) continue;
    ++known;
    if (fit(cell)) ++fitting;
  }
  return fitting / known;
}

std::vector<std::string> names_of(const TargetColumns& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &TargetColumn::name);
  return names;
}

std::string setting_for(const TargetColumns& columns) {
  return shell_quote("data.label_columns=[" + join(names_of(columns)) + "]");
}

// `parse` returns nothing for a cell that is wrong.
ListTargets read_columns(const TargetCells& cells, const TargetColumns& columns, const auto& parse,
                         const char* wanted) {
  ListTargets targets;
  for (const TargetColumn& column : columns) {
    targets.names.push_back(column.has_heading ? column.name : "column " + column.name);
    if (std::ranges::count(targets.names, targets.names.back()) == 1) continue;
    throw InputError(fmt::format("{} has the column `{}` twice", cells.file, column.name),
                     "give each column a name of its own");
  }
  targets.values.reserve(cells.rows.size() * columns.size());
  for (const size_t row : cells.rows) {
    for (const TargetColumn& column : columns) {
      const std::string_view cell = cells.table.cell(row, column.index);
      const std::optional<double> value =
          is_unknown(cell) ? std::optional<double>(NAN) : parse(cell);
      if (!value) {
        throw InputError(fmt::format("{}:{}: `{}` in the column `{}` is not {}", cells.file,
                                     cells.table.line(row), cell, column.name, wanted),
                         "correct it, or leave the cell empty if it is unknown; data.label_columns "
                         "chooses the columns");
      }
      targets.values.push_back(static_cast<float>(*value));
    }
  }
  return targets;
}

// The other mark, a space or an apostrophe may stand between groups of three digits.
std::optional<double> parse_decimal(std::string_view cell, char mark) {
  std::string text(cell.starts_with('+') ? cell.substr(1) : cell);
  if (text.starts_with("\u2212")) text.replace(0, 3, "-");
  const char group_mark = mark == '.' ? ',' : '.';
  for (const std::string_view gap : {" ", "\u00A0", "\u202F", "'"}) {
    for (size_t at = 0; (at = text.find(gap, at)) != text.npos;)
      text.replace(at, gap.size(), 1, group_mark);
  }
  const size_t first = text.starts_with('-') ? 1 : 0;
  const std::string_view whole = std::string_view(text).substr(first, text.find(mark) - first);
  const std::vector<std::string_view> groups = split(whole, group_mark);
  for (size_t at = 0; groups.size() > 1 && at < groups.size(); ++at) {
    const bool is_short_start = at == 0 && !groups[0].empty() && groups[0].size() < 3;
    if ((groups[at].size() != 3 && !is_short_start) || groups[0].starts_with('0'))
      return std::nullopt;
  }
  if (text.find(group_mark, first + whole.size()) != text.npos) return std::nullopt;
  std::erase(text, group_mark);
  std::ranges::replace(text, mark, '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_number = error == std::errc() && end == text.data() + text.size();
  return is_number && std::abs(value) <= FLT_MAX ? std::optional(value) : std::nullopt;
}

ListTargets read_flag_columns(const TargetCells& cells, const TargetColumns& columns) {
  ListTargets targets = read_columns(cells, columns, parse_flag, "0 or 1");
  std::vector<float>& values = targets.values;
  // CelebA writes -1 for absent, and CheXpert for uncertain.
  if (std::ranges::count(values, -1) > 0 && std::ranges::count(values, 0) > 0) {
    throw InputError(
        cells.file + " has both 0 and -1 beside 1, so the meaning of -1 is not clear",
        "replace -1 with 0 if it means absent, or with an empty cell if it means unknown");
  }
  std::ranges::replace(values, -1.0F, 0.0F);
  return targets;
}

constexpr std::array<std::pair<std::string_view, char>, 5> kTagSeparators{
    {{"bar", '|'}, {"semicolon", ';'}, {"comma", ','}, {"space", ' '}, {"none", '\0'}}};

bool is_bracketed(std::string_view cell) { return cell.starts_with('[') && cell.ends_with(']'); }

// Also takes the list that Python prints: ['cat', 'dog'].
std::vector<std::string> split_tags(std::string_view cell, char separator) {
  const bool is_list = is_bracketed(cell);
  if (is_list) cell = cell.substr(1, cell.size() - 2);
  std::vector<std::string> tags;
  for (std::string_view tag : split(cell, separator)) {
    tag = trim(tag);
    const bool is_quoted =
        tag.size() >= 2 && (tag[0] == '\'' || tag[0] == '"') && tag.back() == tag[0];
    if (is_list && is_quoted) tag = tag.substr(1, tag.size() - 2);
    if (!tag.empty()) tags.push_back(clean_label(tag));
  }
  return tags;
}

std::string find_tag_separator(const TargetCells& cells, const TargetColumn& column) {
  std::set<std::string_view> texts;
  std::map<std::string_view, std::string_view> by_file;
  bool has_row_for_each_tag = false;
  for (const size_t row : cells.rows) {
    const std::string_view text = cells.table.cell(row, column.index);
    texts.insert(text);
    has_row_for_each_tag |=
        by_file.emplace(cells.table.cell(row, cells.file_column), text).first->second != text;
  }
  if (std::ranges::any_of(texts, [](auto text) { return is_bracketed(text) && text != "[]"; }))
    return "comma";
  for (const auto& [name, separator] : kTagSeparators) {
    const auto has_it = [mark = separator](std::string_view text) {
      return text.find(mark) != text.npos;
    };
    const auto example = std::ranges::find_if(texts, has_it);
    if (example == texts.end()) continue;
    // A tag's own name may hold a space or a comma. A part that also stands alone is a tag.
    const bool has_lone_part =
        std::ranges::any_of(texts, [&, mark = separator](std::string_view text) {
          return has_it(text) &&
                 std::ranges::any_of(split_tags(text, mark),
                                     [&](const std::string& tag) { return texts.contains(tag); });
        });
    if (separator == ' ' ? has_row_for_each_tag
                         : separator == ',' && has_row_for_each_tag && !has_lone_part)
      continue;
    if (separator != ' ' || has_lone_part) return std::string(name);
    throw InputError(fmt::format("{}: `{}` may be one tag, or several", cells.file, *example),
                     "set data.tag_separator=none if it is one, or data.tag_separator=space");
  }
  return "none";
}

ListTargets read_tag_cells(const TargetCells& cells, const TargetColumn& column,
                           std::string separator) {
  if (separator == "auto") {
    separator = find_tag_separator(cells, column);
    log::info(fmt::format("tags       in the column `{}`, with data.tag_separator={}", column.name,
                          separator));
  }
  const auto* const known =
      std::ranges::find(kTagSeparators, separator, &std::pair<std::string_view, char>::first);
  if (known == kTagSeparators.end()) throw InputError("`" + separator + "` is not a tag separator");
  const auto tags_in = [&](size_t row) {
    return split_tags(cells.table.cell(row, column.index), known->second);
  };
  std::set<std::string> distinct;
  size_t most_in_cell = 0;
  for (const size_t row : cells.rows) {
    const std::vector<std::string> tags = tags_in(row);
    distinct.insert(tags.begin(), tags.end());
    most_in_cell = std::max(most_in_cell, tags.size());
  }
  if (most_in_cell > 2 && distinct == std::set<std::string>{"0", "1"}) {
    throw InputError(
        fmt::format("{}: the column `{}` holds lists of 0 and 1, and not names of tags", cells.file,
                    column.name),
        "list each row's tags by name or number, or give each tag a 0/1 column");
  }
  if (distinct.empty() || distinct.size() * cells.rows.size() > kMostTagValues) {
    throw InputError(fmt::format("{}: the column `{}` has {} different tags", cells.file,
                                 column.name, human_count(std::ssize(distinct))),
                     "check data.label_columns and data.tag_separator");
  }
  ListTargets targets{
      .names = sorted_labels(distinct), .tags_are_named = true, .tag_separator = separator};
  std::map<std::string, size_t> places;
  for (const std::string& name : targets.names) places.emplace(name, places.size());
  int64_t empty = 0;
  for (const size_t row : cells.rows) {
    const bool is_empty = cells.table.cell(row, column.index).empty();
    empty += is_empty;
    const size_t first = targets.values.size();
    targets.values.resize(first + places.size(), is_empty ? NAN : 0);
    for (const std::string& tag : tags_in(row)) targets.values[first + places.at(tag)] = 1;
  }
  if (empty > 0) {
    log::warn(
        fmt::format("{}: rows with an empty `{}` cell ({}) count as unknown, and teach nothing. "
                    "For an image that has no tag, write []",
                    cells.file, column.name, human_count(empty)));
  }
  return targets;
}

// Returns "auto" if the mark makes no difference.
std::string find_decimal_mark(const TargetCells& cells, const TargetColumns& columns) {
  int64_t points_over_commas = 0;
  std::string_view unclear;
  for (const size_t row : cells.rows) {
    for (const TargetColumn& column : columns) {
      const std::string_view cell = cells.table.cell(row, column.index);
      const std::optional<double> with_point = parse_decimal(cell, '.');
      const std::optional<double> with_comma = parse_decimal(cell, ',');
      points_over_commas += int{with_point.has_value()} - int{with_comma.has_value()};
      if (with_point != with_comma && unclear.find(',') == unclear.npos) unclear = cell;
    }
  }
  if (points_over_commas != 0) return points_over_commas > 0 ? "point" : "comma";
  if (unclear.empty()) return "auto";
  // Excel separates cells with semicolons where the comma is the decimal mark.
  if (unclear.find(',') == unclear.npos && cells.table.separator() != ';') return "point";
  throw InputError(fmt::format("{}: cannot tell whether the mark in `{}` stands before decimals or "
                               "between thousands",
                               cells.file, unclear),
                   "set data.decimal_mark=point or data.decimal_mark=comma");
}

}  // namespace

std::optional<double> parse_flag(std::string_view cell) {
  const std::string word = ascii_lower(cell);
  if (is_one_of(word, {"1", "true", "yes"})) return 1;
  if (is_one_of(word, {"0", "false", "no"})) return 0;
  const std::optional<double> value = parse_decimal(cell, cell.find(',') == cell.npos ? '.' : ',');
  return value == 1 || value == 0 || value == -1 ? value : std::nullopt;
}

ListTargets read_tags(const TargetCells& cells, const SourceOptions& options) {
  TargetColumns flags;
  TargetColumns texts;
  for (const TargetColumn& column : cells.columns) {
    const double fraction = fraction_that(cells, column, parse_flag);
    // A mistyped flag must be an error, and must not drop its column.
    const bool may_name_tags = column.is_headed_as_label || cells.columns.size() == 1;
    (fraction == 1 || (fraction > 0.5 && !may_name_tags) ? flags : texts).push_back(column);
  }
  const bool names_tags = options.tag_separator != "auto";
  if (cells.columns.size() == 1 && (flags.empty() || names_tags)) {
    return read_tag_cells(cells, cells.columns[0], options.tag_separator);
  }
  if (!options.label_columns.empty()) return read_flag_columns(cells, cells.columns);

  TargetColumns headed = texts;
  std::erase_if(headed, [](const TargetColumn& column) { return !column.is_headed_as_label; });
  if (flags.empty() && headed.size() == 1)
    return read_tag_cells(cells, headed[0], options.tag_separator);
  if (flags.empty() || !headed.empty()) {
    std::string hint = texts.empty() ? "add a 0/1 column for each tag"
                                     : "for the names of tags in one cell, set for example " +
                                           setting_for({headed.empty() ? texts[0] : headed[0]});
    if (!flags.empty()) hint += "; for 0/1 columns, set " + setting_for(flags);
    throw InputError(fmt::format("{}: cannot tell which of the columns [{}] hold the tags",
                                 cells.file, join(names_of(cells.columns))),
                     hint);
  }
  if (!texts.empty()) {
    log::warn(
        fmt::format("{}: the columns [{}] do not hold 0 and 1, and are not used. "
                    "data.label_columns chooses the columns",
                    cells.file, join(names_of(texts))));
  }
  return read_flag_columns(cells, flags);
}

ListTargets read_numbers(const TargetCells& cells, const SourceOptions& options) {
  TargetColumns columns = cells.columns;
  if (options.label_columns.empty() && columns.size() != 1) {
    const auto is_number = [](std::string_view cell) {
      return parse_decimal(cell, '.') || parse_decimal(cell, ',');
    };
    std::erase_if(columns, [&](const auto& column) {
      return !(fraction_that(cells, column, is_number) > 0.5);
    });
    if (columns.empty()) {
      throw InputError(cells.file + " has no column of numbers", "add one, or change `task`");
    }
    const auto is_target = [](const TargetColumn& column) {
      return is_one_of(ascii_lower(column.name), {"target", "label"});
    };
    if (std::ranges::count_if(columns, is_target) == 1)
      std::erase_if(columns, std::not_fn(is_target));
    if (columns.size() > 1) {
      throw InputError(fmt::format("{} has several columns of numbers", cells.file),
                       fmt::format("to predict them all, set {}; for one, set for example {}",
                                   setting_for(columns), setting_for({columns.back()})));
    }
  }
  const std::string mark =
      options.decimal_mark == "auto" ? find_decimal_mark(cells, columns) : options.decimal_mark;
  const auto parse = [&](std::string_view cell) {
    return parse_decimal(cell, mark == "comma" ? ',' : '.');
  };
  ListTargets targets = read_columns(
      cells, columns, parse, mark == "comma" ? "a number such as 1,5" : "a number such as 1.5");
  targets.decimal_mark = mark;
  return targets;
}

std::string clean_label(std::string_view cell) {
  const size_t point = cell.find_first_not_of("0123456789", cell.starts_with('-') ? 1 : 0);
  const bool whole = point != 0 && point != cell.npos && point + 1 < cell.size() &&
                     point + 3 >= cell.size() && (cell[point] == '.' || cell[point] == ',') &&
                     cell.find_first_not_of('0', point + 1) == cell.npos;
  return std::string(whole ? cell.substr(0, point) : cell);
}

std::vector<std::string> sorted_labels(const std::set<std::string>& labels) {
  std::vector<std::string> sorted(labels.begin(), labels.end());
  const auto number = [](const std::string& label) -> std::optional<int64_t> {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), value);
    return error == std::errc() && end == label.data() + label.size() ? std::optional(value)
                                                                      : std::nullopt;
  };
  if (std::ranges::all_of(sorted, [&](const auto& label) { return number(label).has_value(); })) {
    std::ranges::stable_sort(sorted, {}, number);
  }
  return sorted;
}

}  // namespace ferry::detail
