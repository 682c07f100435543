#include <ferry/data/layouts/label_list.h>

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/table.h>

namespace ferry::detail {
namespace {

// How far down a title and notes may push the header.
constexpr size_t kMostRowsBeforeData = 32;
constexpr size_t kMostRowsAtFoot = 4;
constexpr size_t kMostColumns = 4096;
constexpr const char* kFormatHint = "give it the header `file,label`, then a row for each image";

// "File Name" and "file_name" are both "filename". Digits count, for `y1` is not `y`.
std::string heading_key(std::string_view heading) {
  std::string key = ascii_lower(heading);
  std::erase_if(key, [](char letter) {
    return (letter < 'a' || letter > 'z') && (letter < '0' || letter > '9');
  });
  return key;
}

// The column whose heading comes first among `headings`.
std::optional<size_t> column_named(const Table& table, size_t row,
                                   std::initializer_list<std::string_view> headings) {
  for (const std::string_view heading : headings) {
    for (size_t column = 0; column < table.width(row); ++column) {
      if (heading_key(table.cell(row, column)) == heading) return column;
    }
  }
  return std::nullopt;
}

std::optional<size_t> file_heading(const Table& table, size_t row) {
  return column_named(
      table, row,
      {"path", "filepath", "filepaths", "imagepath", "imgpath", "file", "files", "filename",
       "fname", "image", "images", "img", "imagename", "imagefile", "imageid", "id", "name"});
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

std::optional<size_t> image_column(const Table& table, size_t row) {
  std::optional<size_t> longest;
  for (size_t column = 0; column < table.width(row); ++column) {
    const std::string_view cell = table.cell(row, column);
    if (is_image_name(cell) && (!longest || cell.size() > table.cell(row, *longest).size()))
      longest = column;
  }
  return longest;
}

struct Columns {
  std::optional<size_t> header;
  size_t first_row = 0;
  size_t file = 0;
  // Those that are stated or, for tags and numbers, all that may hold them.
  std::vector<size_t> labels;
  std::optional<size_t> split;
  // Whether the split column is true for validation, rather than a split's name.
  bool split_is_flag = false;
  size_t width = 0;
};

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

// Takes a heading, or a column's number from 1.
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
    if (column != columns.file && column != columns.split && !all_rows(table, columns, is_blank)) {
      candidates.push_back(column);
    }
  }
  // pandas writes the rows' numbers under no heading.
  if (candidates.size() > 1 && columns.header) {
    std::erase_if(candidates, [&](size_t column) {
      const std::string_view heading = table.cell(*columns.header, column);
      return heading.empty() || is_one_of(ascii_lower(heading), {"id", "index", "unnamed: 0", "#"});
    });
  }
  return candidates;
}

// Returns the heading of the only column that holds 1, if all the others hold 0.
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

Columns find_columns(const Table& table, const std::string& file, const SourceOptions& options) {
  Columns columns;
  if (!find_stated_start(table, options.file_column, columns)) find_start(table, file, columns);
  if (columns.first_row >= table.size()) throw InputError(file + " lists no files", kFormatHint);
  columns.width = table.width(columns.first_row);
  std::optional<size_t> label;
  if (columns.header) {
    // A tag or a decimal after an unquoted comma makes a cell that has no heading, perhaps in every
    // row.
    const size_t headings = table.width(*columns.header);
    columns.width = is_vector(options.target) ? headings : std::max(columns.width, headings);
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
  if (options.file_column != "auto") {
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
    if (column != columns.file && column != label &&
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

SplitRole role_in(std::string_view cell, bool is_flag) {
  if (!is_flag) return role_of(cell);
  const std::string flag = ascii_lower(cell);
  if (is_one_of(flag, {"true", "1", "yes"})) return SplitRole::val;
  return is_one_of(flag, {"false", "0", "no"}) ? SplitRole::train : SplitRole::none;
}

std::string clean_path(std::string_view cell) {
  std::string path(cell);
  std::ranges::replace(path, '\\', '/');
  if (path.find("./") == path.npos && path.find("//", 1) == path.npos) return path;
  // Two slashes open the name of a share.
  const std::string normal = std::filesystem::path(path).lexically_normal();
  return path.starts_with("//") && !normal.starts_with("//") ? "/" + normal : normal;
}

std::vector<TargetColumn> target_columns(const Table& table, const Columns& columns) {
  std::vector<TargetColumn> all;
  for (const size_t index : columns.labels) {
    const std::string heading(columns.header ? table.cell(*columns.header, index) : "");
    all.push_back({index, heading.empty() ? std::to_string(index + 1) : heading, !heading.empty(),
                   is_one_of(heading_key(heading),
                             {"label", "labels", "labelname", "tag", "tags", "class", "classes",
                              "classname", "category", "categories", "target", "targets"})});
  }
  return all;
}

// A comment, a repeated header, or a total or note at the foot.
bool is_remark(const Table& table, size_t row, const Columns& columns) {
  const std::string_view path = table.cell(row, columns.file);
  if (columns.header && path == table.cell(*columns.header, columns.file)) return true;
  if (table.cell(row, 0).starts_with("# ")) return true;
  if (is_image_name(path)) return false;
  if (table.cell(row, 0).starts_with('#')) return true;
  if (row + kMostRowsAtFoot < table.size() || image_column(table, row)) return false;
  // A lone word among names without extensions may be a file that lacks its label.
  const bool names_have_extensions = is_image_name(table.cell(columns.first_row, columns.file));
  const std::string key = heading_key(table.cell(row, 0));
  return is_one_of(key.substr(0, key.find_first_of("0123456789")), {"total", "totals", "sum"}) ||
         (names_have_extensions && table.width(row) == 1);
}

}  // namespace

LabelList parse_label_list(std::string_view bytes, const std::string& file,
                           const SourceOptions& options) {
  const Table table(decode_text(bytes, file, options.encoding), file);
  const Columns columns = find_columns(table, file, options);
  const bool has_labels = !is_vector(options.target);
  TargetCells cells{table, file, columns.file, {}, target_columns(table, columns)};
  LabelList list{.file = file};
  list.rows.reserve(table.size());
  for (size_t row = columns.first_row; row < table.size(); ++row) {
    const auto problem = [&](const std::string& what, const std::string& hint) {
      return InputError(fmt::format("{}:{}: {}", file, table.line(row), what), hint);
    };
    const std::string_view path = table.cell(row, columns.file);
    std::string_view label = has_labels ? table.cell(row, columns.labels[0]) : "";
    if (is_remark(table, row, columns)) {
      log::debug(fmt::format("{}:{} is taken for a remark", file, table.line(row)));
      continue;
    }
    if (path.empty()) throw problem("the row names no file", "fill it in, or delete the row");
    if (has_labels && columns.labels.size() > 1) {
      label = hot_heading(table, row, columns).value_or("");
      if (label.empty()) {
        throw problem(fmt::format("{} does not have 1 for exactly one class", path),
                      "correct the row; if an image may have several labels or none, use "
                      "multilabel.yaml");
      }
    }
    const bool is_mask = options.target == TargetKind::mask;
    if (has_labels && label.empty() && !is_mask)
      throw problem(fmt::format("{} has no label", path), "fill it in, or delete the row");
    if (table.width(row) > columns.width) {
      throw problem(fmt::format("the row has {} cells where {} are expected", table.width(row),
                                columns.width),
                    "put double quotes around a name or label that holds the separator");
    }
    SplitRole role = SplitRole::none;
    if (columns.split) {
      role = role_in(table.cell(row, *columns.split), columns.split_is_flag);
      if (role == SplitRole::none) {
        throw problem(fmt::format("`{}` is not a split", table.cell(row, *columns.split)),
                      columns.split_is_flag ? "write true or false" : "write train, val or test");
      }
    }
    list.rows.push_back({clean_path(path), is_mask ? clean_path(label) : clean_label(label),
                         static_cast<uint32_t>(table.line(row)), role,
                         static_cast<uint32_t>(cells.rows.size())});
    if (!has_labels) cells.rows.push_back(row);
  }
  if (list.rows.empty()) throw InputError(file + " lists no files", kFormatHint);
  if (options.target == TargetKind::tags) list.targets = read_tags(cells, options);
  if (options.target == TargetKind::numbers) list.targets = read_numbers(cells, options);
  return list;
}

}  // namespace ferry::detail
