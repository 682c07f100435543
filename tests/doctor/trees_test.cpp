// Each case under cases/ changes a copy of a healthy tree, and names the findings that must follow.
// Any other warning or error fails it.
//
//   === TREE: what is wrong
//   is wsl2 [container]
//   config KEY=VALUE ...                   the experiment to check
//   LEVEL ID[: part of the message or fix]
//   no ID
//   --- write PATH | append PATH           followed by the lines
//   --- remove PATH | link PATH TARGET
#include <algorithm>
#include <fstream>
#include <set>

#include <ferry/base/files.h>
#include <ferry/base/text.h>
#include <ferry/doctor/doctor.h>

#include "fixtures.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::doctor;
namespace fs = std::filesystem;

namespace {

using Lines = std::vector<std::string>;

std::vector<Lines> read_cases(const std::string& topic) {
  const std::string text = read_file("tests/doctor/cases/" + topic + ".txt");
  std::vector<Lines> cases;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with("=== ")) cases.emplace_back();
    cases.back().emplace_back(line);
  }
  return cases;
}

// Returns the lines that come before the first change.
Lines apply_changes(const Lines& lines, const test::Tree& tree) {
  Lines expectations;
  fs::path file;
  for (const std::string& line : lines) {
    const auto words = split(line, ' ');
    if (words[0] == "---") {
      file = tree / words[2];
      if (words[1] == "write") tree.write(words[2], "");
      if (words[1] == "link") fs::create_symlink(words[3], file);
      if (words[1] == "remove") REQUIRE(fs::remove_all(file) > 0);
    } else if (file.empty()) {
      if (!line.empty() && words[0] != "===") expectations.push_back(line);
    } else if (fs::is_regular_file(file)) {
      std::ofstream(file, std::ios::app) << line << '\n';
    }
  }
  return expectations;
}

void check_expectations(const Lines& expectations, const Diagnosis& diagnosis) {
  std::set<std::string> expected_ids;
  for (const std::string& line : expectations) {
    INFO(line);
    const size_t colon = line.find(": ");
    const auto words = split(std::string_view(line).substr(0, colon), ' ');
    const std::string part = colon == line.npos ? "" : line.substr(colon + 2);
    if (words[0] == "is") {
      CHECK("is " + diagnosis.environment + (diagnosis.container ? " container" : "") == line);
    } else if (words[0] == "no") {
      CHECK(std::ranges::count(diagnosis.findings, words[1], &Finding::id) == 0);
    } else if (words[0] != "config") {
      expected_ids.emplace(words[1]);
      CHECK(std::ranges::any_of(diagnosis.findings, [&](const Finding& finding) {
        return finding.id == words[1] && name_of(finding.level) == words[0] &&
               (finding.message + "\n" + finding.fix).find(part) != std::string::npos;
      }));
    }
  }
  for (const Finding& finding : diagnosis.findings) {
    if (finding.level < Level::warning) continue;
    INFO(finding.id);
    CHECK(expected_ids.contains(finding.id));
    CHECK((finding.fix.starts_with("On Windows: ") || finding.fix.starts_with("In Linux: ")));
  }
}

void check_documented(const Diagnosis& diagnosis) {
  static const std::string page = read_file("docs/doctor.md");
  for (const Finding& finding : diagnosis.findings) {
    if (finding.level == Level::ok || finding.id.starts_with("variable.")) continue;
    INFO(finding.id << " in docs/doctor.md");
    CHECK(page.find("`" + finding.id + "`") != page.npos);
  }
}

}  // namespace

TEST_CASE("each captured tree gives its findings, and no other warning") {
  const std::string topic =
      GENERATE("platform", "driver", "versions", "settings", "resources", "experiments");
  for (const Lines& lines : read_cases(topic)) {
    const test::Tree tree(lines[0].substr(4, lines[0].find(':') - 4));
    const Lines expectations = apply_changes(lines, tree);
    DoctorOptions options{.root = tree.path()};
    for (const std::string& line : expectations) {
      if (!line.starts_with("config ")) continue;
      options.config = tree.write("experiment.yaml", "seed: 1\n");
      const auto words = split(line, ' ');
      options.overrides = {words.begin() + 1, words.end()};
    }
    const Diagnosis diagnosis = diagnose(options);
    INFO(lines[0] << "\n" << to_text(diagnosis));
    check_expectations(expectations, diagnosis);
    check_documented(diagnosis);
  }
}
