#include <ferry/ops/detail/plan_store.h>

#include <fstream>
#include <sstream>

#include <ferry/base/files.h>
#include <ferry/base/log.h>

namespace ferry {
namespace {

// Then lines of: problem, engine, number of knobs, and each knob with its value.
constexpr std::string_view header = "ferry convolution plans, format 1";

}  // namespace

PlanStore::PlanStore(std::filesystem::path file) : file_(std::move(file)) { read(); }

std::optional<PlanChoice> PlanStore::find(const std::string& problem) const {
  const auto found = choices_.find(problem);
  return found == choices_.end() ? std::nullopt : std::optional(found->second);
}

void PlanStore::read() {
  std::ifstream lines(file_);
  std::string line;
  if (!std::getline(lines, line) || line != header) return;
  while (std::getline(lines, line)) {
    std::istringstream words(line);
    std::string problem;
    PlanChoice choice;
    size_t count = 0;
    words >> problem >> choice.engine >> count;
    for (int knob = 0; choice.knobs.size() < count && words >> knob;) words >> choice.knobs[knob];
    if (words) choices_[problem] = choice;
  }
}

void PlanStore::add(const std::string& problem, const PlanChoice& choice) {
  read();
  choices_[problem] = choice;
  std::ostringstream text;
  text << header << '\n';
  for (const auto& [name, stored] : choices_) {
    text << name << ' ' << stored.engine << ' ' << stored.knobs.size();
    for (const auto& [knob, value] : stored.knobs) text << ' ' << knob << ' ' << value;
    text << '\n';
  }
  try {
    std::filesystem::create_directories(file_.parent_path());
    write_atomically(file_, text.str());
  } catch (const std::exception& error) {
    log::debug(std::string("convolution plans are not cached: ") + error.what());
  }
}

}  // namespace ferry
