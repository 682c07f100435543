#include <ferry/data/layouts/label_list.h>

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/list_columns.h>

namespace ferry::detail {
namespace {

constexpr size_t kMostRowsAtFoot = 4;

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
    all.push_back({index, columns.name_of(table, index), !heading.empty(),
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

// Joined files repeat their header.
bool repeats_header(const Table& table, size_t row, const Columns& columns) {
  for (size_t column = 0; columns.header && column < columns.width; ++column) {
    if (table.cell(row, column) != table.cell(*columns.header, column)) return false;
  }
  return columns.header && columns.width > 1;
}

std::string texts_in(const Table& table, size_t row, const Columns& columns) {
  std::string texts(table.cell(row, columns.file));
  if (columns.second_text) (texts += '\0') += table.cell(row, *columns.second_text);
  return texts;
}

void check_width(const Table& table, size_t row, const Columns& columns, const std::string& file) {
  if (table.width(row) <= columns.width) return;
  throw InputError(fmt::format("{}:{}: the row has {} cells where {} are expected", file,
                               table.line(row), table.width(row), columns.width),
                   "put double quotes around a cell that holds the separator");
}

}  // namespace

LabelList parse_unlabelled_texts(std::string_view bytes, const std::string& file,
                                 const SourceOptions& options) {
  const std::string text = decode_text(bytes, file, options.encoding);
  LabelList list{.file = file};
  if (extension_of(file) == ".txt" && options.text_columns.size() < 2) {
    uint32_t number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      if (!trim(line).empty())
        list.rows.push_back({.path = std::string(trim(line)), .line = number});
    }
    return list;
  }
  const Table table = Table::of_texts(text, file);
  const Columns columns = find_text_columns(table, file, options);
  for (size_t row = columns.first_row; row < table.size(); ++row) {
    check_width(table, row, columns, file);
    list.rows.push_back(
        {.path = texts_in(table, row, columns), .line = static_cast<uint32_t>(table.line(row))});
  }
  return list;
}

LabelList parse_label_list(std::string_view bytes, const std::string& file,
                           const SourceOptions& options) {
  std::string text = decode_text(bytes, file, options.encoding);
  const Table table =
      options.text ? Table::of_texts(std::move(text), file) : Table(std::move(text), file);
  const Columns columns = find_columns(table, file, options);
  const bool has_labels = !is_vector(options.target);
  TargetCells cells{table, file, columns.file, {}, target_columns(table, columns)};
  LabelList list{.file = file};
  list.rows.reserve(table.size());
  if (columns.group) list.group_column = columns.name_of(table, *columns.group);
  if (options.text) list.text_columns = {columns.name_of(table, columns.file)};
  if (columns.second_text)
    list.text_columns.push_back(columns.name_of(table, *columns.second_text));
  for (size_t row = columns.first_row; row < table.size(); ++row) {
    const auto problem = [&](const std::string& what, const std::string& hint) {
      return InputError(fmt::format("{}:{}: {}", file, table.line(row), what), hint);
    };
    const std::string_view path = options.text ? "the row" : table.cell(row, columns.file);
    std::string_view label = has_labels ? table.cell(row, columns.labels[0]) : "";
    if ((options.text ? repeats_header : is_remark)(table, row, columns)) {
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
    check_width(table, row, columns, file);
    const std::string group = columns.group ? clean_label(table.cell(row, *columns.group)) : "";
    if (columns.is_group_stated && group.empty()) {
      throw problem("the row has no group in the column `" + list.group_column + "`",
                    "fill it in, or delete the row");
    }
    SplitRole role = SplitRole::none;
    if (columns.split) {
      role = role_in(table.cell(row, *columns.split), columns.split_is_flag);
      if (role == SplitRole::none) {
        throw problem(fmt::format("`{}` is not a split", table.cell(row, *columns.split)),
                      columns.split_is_flag ? "write true or false" : "write train, val or test");
      }
    }
    list.rows.push_back({options.text ? texts_in(table, row, columns) : clean_path(path),
                         is_mask ? clean_path(label) : clean_label(label),
                         static_cast<uint32_t>(table.line(row)), role,
                         static_cast<uint32_t>(cells.rows.size()), group});
    if (!has_labels) cells.rows.push_back(row);
  }
  if (list.rows.empty()) throw InputError(file + " lists no files", kFormatHint);
  if (options.target == TargetKind::tags) list.targets = read_tags(cells, options);
  if (options.target == TargetKind::numbers) list.targets = read_numbers(cells, options);
  return list;
}

}  // namespace ferry::detail
