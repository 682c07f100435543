#include <ferry/report/prediction_table.h>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/text.h>

namespace ferry::report {
namespace {
namespace fs = std::filesystem;

// Without it, Excel does not take the text for UTF-8.
constexpr const char* kByteOrderMark = "\xEF\xBB\xBF";

// Quoted, and after an apostrophe if a spreadsheet would take it for a formula.
std::string text_field(std::string_view text) {
  const bool is_formula =
      trim(text).find_first_of("=+-@") == 0 || text.find_first_of("\t\r\n") == 0;
  std::string field = is_formula ? "\"'" : "\"";
  for (const char character : text) field.append(character == '"' ? 2 : 1, character);
  return field + '"';
}

}  // namespace

PredictionTable::PredictionTable(fs::path file, std::vector<std::string> classes)
    : file_(std::move(file)),
      partial_(fmt::format("{}.{}.partial", file_.string(), getpid())),
      classes_(std::move(classes)) {
  std::error_code error;
  if (file_.has_parent_path()) fs::create_directories(file_.parent_path(), error);
  out_.open(partial_, std::ios::binary);
  if (!out_) {
    if (!error) error.assign(errno, std::generic_category());
    throw InputError(fmt::format("cannot write {}: {}", file_.string(), error.message()),
                     "name a folder that you can write to");
  }
  std::string header = std::string(kByteOrderMark) + "file,prediction,probability";
  for (const std::string& name : classes_) header += ',' + text_field("p_" + name);
  write_row(header + ",error");
}

PredictionTable::~PredictionTable() { unlink(partial_.c_str()); }

void PredictionTable::add(std::string_view image, std::span<const float> probabilities) {
  const auto best = std::ranges::max_element(probabilities);
  if (std::isnan(*best)) return add_failure(image, "the model's output is not a number");
  std::string row = fmt::format("{},{},{:.6f}", text_field(image),
                                text_field(classes_.at(best - probabilities.begin())), *best);
  for (const float probability : probabilities) row += fmt::format(",{:.6f}", probability);
  write_row(row + ',');
}

void PredictionTable::add_failure(std::string_view image, std::string_view reason) {
  write_row(text_field(image) + std::string(classes_.size() + 3, ',') + text_field(reason));
}

void PredictionTable::publish() {
  out_.close();
  if (!out_) throw_file_error("write", file_, errno);
  rename_with_retries(partial_, file_);
}

void PredictionTable::write_row(const std::string& row) {
  if (!(out_ << row << "\r\n")) throw_file_error("write", file_, errno);
}

}  // namespace ferry::report
