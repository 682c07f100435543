#include <ferry/data/layouts/list_columns.h>

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/data/groups.h>
#include <ferry/data/layouts/list_targets.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

constexpr size_t kMostColumns = 4096;

std::optional<size_t> file_heading(const Table& table, size_t row) {
  return column_named(
      table, row,
      {"path", "filepath", "filepaths", "imagepath", "imgpath", "file", "files", "filename",
       "fname", "image", "images", "img", "imagename", "imagefile", "imageid", "id", "name"});
}

std::optional<size_t> mask_heading(const Table& table, size_t row) {
  return column_named(table, row,
                      {"mask", "masks", "maskpath", "maskfile", "maskname", "label", "labelpath",
                       "annotation", "segmentation", "gt"});
}

// Such as `id_code` or `isic_id`.
std::optional<size_t> id_heading(const Table& table, size_t row) {
  for (size_t column = 0; column < table.width(row); ++column) {
    const std::string heading = ascii_lower(table.cell(row, column));
    if (heading.find_first_of("0123456789") != heading.npos) return std::nullopt;
    if (heading.starts_with("id_") || heading.ends_with("_id")) return column;
  }
  return std::nullopt;
}

bool all_rows(const Table& table, const Columns& columns, const auto& holds) {
  for (size_t row = columns.first_row; row < table.size(); ++row) {
    if (!table.cell(row, columns.file).empty() && !holds(row)) return false;
  }
  return true;
}

void find_start(const Table& table, const std::string& file, Columns& columns) {
  const size_t rows = std::min(table.size(), kMostRowsBeforeData);
  for (size_t row = 0; row < rows; ++row) {
    if (table.width(row) < 2) continue;
    if (const std::optional<size_t> images = image_column(table, row)) {
      if (!columns.header && row > 0 && table.width(row - 1) >= table.width(row))
        columns.header = row - 1;
      if (!columns.header || !file_heading(table, *columns.header)) columns.first_row = row;
      const auto named = columns.header ? file_heading(table, *columns.header) : std::nullopt;
      columns.file = named && is_image_name(table.cell(row, *named)) ? *named : *images;
      return;
    }
    const std::optional<size_t> named = file_heading(table, row);
    // A list of names without extensions is known only by its header.
    if (named && (!columns.header ||
                  (label_heading(table, row) && !label_heading(table, *columns.header)))) {
      columns = {.header = row, .first_row = row + 1, .file = *named};
    }
  }
  const std::optional<size_t> ids =
      rows > 0 && table.width(0) > 1 ? id_heading(table, 0) : std::nullopt;
  if (!columns.header && ids) columns = {.header = 0, .first_row = 1, .file = *ids};
  if (!columns.header)
    throw InputError(file + " has no column of image files beside one of labels", kFormatHint);
}

// The header is the first row that has the stated heading of the files.
bool find_stated_start(const Table& table, const std::string& heading, Columns& columns) {
  if (heading == "auto" || stated_column(table, std::nullopt, heading)) return false;
  for (size_t row = 0; row < std::min(table.size(), kMostRowsBeforeData); ++row) {
    if (!stated_column(table, row, heading)) continue;
    columns = {.header = row, .first_row = row + 1};
    return true;
  }
  return false;
}

std::vector<size_t> label_candidates(const Table& table, const Columns& columns) {
  std::vector<size_t> candidates;
  for (size_t column = 0; column < std::min(columns.width, kMostColumns); ++column) {
    const auto is_blank = [&](size_t row) { return table.cell(row, column).empty(); };
    const bool is_taken = column == columns.file || column == columns.second_text ||
                          column == columns.split ||
                          (columns.is_group_stated && column == columns.group);
    if (!is_taken && !all_rows(table, columns, is_blank)) {
      candidates.push_back(column);
    }
  }
  // pandas writes the rows' numbers under no heading.
  if (candidates.size() > 1 && columns.header) {
    std::erase_if(candidates, [&](size_t column) {
      const std::string_view heading = table.cell(*columns.header, column);
      return heading.empty() ||
             is_one_of(ascii_lower(heading), {"id", "idx", "index", "unnamed: 0", "#"});
    });
  }
  return candidates;
}

// Without a heading that says so, the label is in the only column that can hold one, or each class
// has a 0/1 column. The first row decides that, and any other that differs is an error.
void check_label_columns(const Table& table, const std::string& file, const Columns& columns,
                         bool are_stated) {
  if (columns.labels.size() == 1) return;
  if (columns.header && hot_heading(table, columns.first_row, columns)) return;
  if (are_stated) {
    throw InputError("data.label_columns names several columns, and this task takes one label",
                     "name one; for several, use multilabel.yaml or regression.yaml");
  }
  throw InputError(fmt::format("{}:{}: cannot tell which column holds the labels", file,
                               table.line(columns.header.value_or(columns.first_row))),
                   columns.header ? "name that column `label`, or set data.label_columns; for a "
                                    "0/1 column for each tag, use multilabel.yaml"
                                  : kFormatHint);
}

// A column that data.group does not name may still be worth a warning.
void find_group_column(const Table& table, const std::string& file, const SourceOptions& options,
                       Columns& columns) {
  if (const std::optional<std::string> name = GroupRule(options.group).column()) {
    columns.group = require_column(table, file, columns, "data.group", *name);
    columns.is_group_stated = true;
  }
  if (!options.group.empty() || !columns.header) return;
  for (size_t column = 0; column < table.width(*columns.header); ++column) {
    std::string key = heading_key(table.cell(*columns.header, column));
    if (key.ends_with("id")) key.resize(key.size() - 2);
    if (is_one_of(key, {"patient", "subject", "case", "study", "series", "lesion", "slide", "video",
                        "scene", "session", "person", "speaker", "author", "user", "group"})) {
      columns.group = columns.group.value_or(column);
    }
  }
}

}  // namespace

std::string heading_key(std::string_view heading) {
  std::string key = ascii_lower(heading);
  std::erase_if(key, [](char letter) {
    return (letter < 'a' || letter > 'z') && (letter < '0' || letter > '9');
  });
  return key;
}

std::optional<size_t> column_named(const Table& table, size_t row,
                                   std::initializer_list<std::string_view> headings) {
  for (const std::string_view heading : headings) {
    for (size_t column = 0; column < table.width(row); ++column) {
      if (heading_key(table.cell(row, column)) == heading) return column;
    }
  }
  return std::nullopt;
}

std::optional<size_t> label_heading(const Table& table, size_t row) {
  const std::optional<size_t> named =
      column_named(table, row,
                   {"label", "labels", "class", "classname", "category", "target", "labelname",
                    "classid", "labelid", "categoryid"});
  // Beside `x` and a column of files, `y` is a coordinate.
  const bool has_coordinates = column_named(table, row, {"x"}) && file_heading(table, row);
  return named || has_coordinates ? named : column_named(table, row, {"y"});
}

std::optional<size_t> image_column(const Table& table, size_t row) {
  std::optional<size_t> longest;
  for (size_t column = 0; column < table.width(row); ++column) {
    const std::string_view cell = table.cell(row, column);
    if (is_image_name(cell) && (!longest || cell.size() > table.cell(row, *longest).size()))
      longest = column;
  }
  return longest;
}

std::optional<size_t> stated_column(const Table& table, std::optional<size_t> header,
                                    const std::string& name) {
  for (const bool exactly : {true, false}) {
    for (size_t column = 0; header && column < table.width(*header); ++column) {
      const std::string_view heading = table.cell(*header, column);
      if (exactly ? heading == name : fold_name(heading) == fold_name(name)) return column;
    }
  }
  size_t number = 0;
  const char* end = std::from_chars(name.data(), name.data() + name.size(), number).ptr;
  const bool is_number = end == name.data() + name.size() && number >= 1 && number <= kMostColumns;
  return is_number ? std::optional(number - 1) : std::nullopt;
}

size_t require_column(const Table& table, const std::string& file, const Columns& columns,
                      const char* key, const std::string& name) {
  const std::optional<size_t> column = stated_column(table, columns.header, name);
  if (column && *column < columns.width) return *column;
  std::vector<std::string> headings;
  for (size_t at = 0; columns.header && at < table.width(*columns.header); ++at) {
    headings.emplace_back(table.cell(*columns.header, at));
  }
  throw InputError(fmt::format("{}: {} has no column `{}`", key, file, name),
                   headings.empty() ? "it has no header, so give the column's number, from 1"
                                    : "its columns are " + join(headings));
}

std::optional<std::string_view> hot_heading(const Table& table, size_t row,
                                            const Columns& columns) {
  std::optional<std::string_view> hot;
  for (const size_t column : columns.labels) {
    const std::optional<double> flag = parse_flag(table.cell(row, column));
    if (flag == 0) continue;
    if (flag != 1 || hot) return std::nullopt;
    hot = table.cell(*columns.header, column);
  }
  return hot;
}

Columns find_columns(const Table& table, const std::string& file, const SourceOptions& options) {
  Columns columns;
  if (options.text) {
    columns = find_text_columns(table, file, options);
  } else if (!find_stated_start(table, options.file_column, columns)) {
    find_start(table, file, columns);
  }
  if (columns.first_row >= table.size()) throw InputError(file + " lists no files", kFormatHint);
  columns.width = table.width(columns.first_row);
  std::optional<size_t> label;
  if (columns.header) {
    // A tag or a decimal after an unquoted comma makes a cell that has no heading, perhaps in every
    // row.
    const size_t headings = table.width(*columns.header);
    columns.width =
        is_vector(options.target) || options.text ? headings : std::max(columns.width, headings);
    label =
        (options.target == TargetKind::mask ? mask_heading : label_heading)(table, *columns.header);
    columns.split = column_named(table, *columns.header, {"isvalid", "isval"});
    columns.split_is_flag = columns.split.has_value();
    if (!columns.split)
      columns.split = column_named(table, *columns.header, {"split", "set", "subset", "partition"});
  }
  if (options.target == TargetKind::mask) {
    // Both columns hold image files, and the images come first.
    const auto is_file = [&](size_t column) {
      return column != label && is_image_name(table.cell(columns.first_row, column));
    };
    for (size_t column = std::min(columns.width, kMostColumns); column-- > 0;) {
      if (is_file(column)) columns.file = column;
    }
    if (columns.header) {
      const size_t named = file_heading(table, *columns.header).value_or(columns.file);
      if (is_file(named)) columns.file = named;
    }
  }
  find_group_column(table, file, options, columns);
  if (options.file_column != "auto" && !options.text) {
    columns.file = require_column(table, file, columns, "data.file_column", options.file_column);
  }
  for (const std::string& name : options.label_columns) {
    label = columns.labels.emplace_back(
        require_column(table, file, columns, "data.label_columns", name));
    if (columns.split == label) columns.split.reset();
  }
  for (size_t column = 0;
       !columns.split && columns.width > 2 && column < std::min(columns.width, kMostColumns);
       ++column) {
    const auto names_split = [&](size_t row) {
      return role_of(table.cell(row, column)) != SplitRole::none;
    };
    if (column != columns.file && column != label && column != columns.second_text &&
        !is_image_name(table.cell(columns.first_row, column)) &&
        all_rows(table, columns, names_split)) {
      columns.split = column;
    }
  }
  if (columns.labels.empty()) {
    columns.labels = label && !is_vector(options.target) ? std::vector{*label}
                                                         : label_candidates(table, columns);
  }
  if (!is_vector(options.target)) {
    check_label_columns(table, file, columns, !options.label_columns.empty());
  }
  return columns;
}

}  // namespace ferry::detail
