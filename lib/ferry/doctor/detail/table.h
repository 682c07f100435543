#pragma once

#include <string>
#include <vector>

namespace ferry::doctor {

using Row = std::vector<std::string>;

// Markdown that also reads well as it is. The first row is the heading; the first `text_columns`
// are aligned left, and the figures after them right.
std::string format_table(const std::vector<Row>& rows, size_t text_columns);

}  // namespace ferry::doctor
