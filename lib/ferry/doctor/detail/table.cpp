#include <ferry/doctor/detail/table.h>

#include <algorithm>

namespace ferry::doctor {

std::string format_table(const std::vector<Row>& rows, size_t text_columns) {
  std::vector<size_t> widths(rows.front().size(), 3);
  for (const Row& row : rows) {
    for (size_t at = 0; at < widths.size(); ++at) widths[at] = std::max(widths[at], row[at].size());
  }
  std::string text;
  const auto add = [&](const Row& row) {
    for (size_t at = 0; at < widths.size(); ++at) {
      const std::string padding(widths[at] - row[at].size(), ' ');
      text.append("| ")
          .append(at < text_columns ? row[at] + padding : padding + row[at])
          .append(" ");
    }
    text += "|\n";
  };
  Row rule;
  for (size_t at = 0; at < widths.size(); ++at) {
    rule.push_back(std::string(widths[at] - 1, '-') + (at < text_columns ? '-' : ':'));
  }
  add(rows.front());
  add(rule);
  std::for_each(rows.begin() + 1, rows.end(), add);
  return text;
}

}  // namespace ferry::doctor
