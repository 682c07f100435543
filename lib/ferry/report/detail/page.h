// report.html: one file, with no script and nothing to fetch.
#pragma once

#include <string>
#include <vector>

#include <ferry/report/findings.h>
#include <ferry/run/records.h>

namespace ferry::report {

struct Thumbnail {
  // The sample's.
  std::string name;
  // Empty where the sample could not be read.
  std::string png;
  // Whether it is shown much larger than it is.
  bool coarse = false;
};

enum class RunState { training, finished, stopped };

struct Page {
  std::string title;
  RunState state = RunState::training;
  Summary summary;
  // What limited the run's speed, once that is known.
  std::string verdict;
  std::vector<Metrics> history;
  Findings findings;
  // One for each of the findings' worst; or, with only a name, of their overlays.
  std::vector<Thumbnail> thumbnails;
};

std::string render(const Page& page);

// Each is a <section>, or empty when there are no findings.
std::string confusion_section(const Page& page);
std::string worst_section(const Page& page);
std::string overlays_section(const Page& page);

}  // namespace ferry::report
