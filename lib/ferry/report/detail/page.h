// report.html: one file, with no script and nothing to fetch.
#pragma once

#include <string>
#include <vector>

#include <ferry/run/records.h>

namespace ferry::report {

enum class RunState { training, finished, stopped };

struct Page {
  std::string title;
  RunState state = RunState::training;
  Summary summary;
  // The validation figures to draw, and the one that marks the best epoch.
  std::vector<Figure> figures;
  Figure best;
  // What limited the run's speed, once that is known.
  std::string verdict;
  std::vector<Metrics> history;
  // The task's own sections, and the epoch that they are from; 0 where there are none.
  std::string findings;
  int64_t findings_epoch = 0;
  // What the samples are.
  std::string noun = "images";
};

std::string render(const Page& page);

}  // namespace ferry::report
