#pragma once

#include <functional>
#include <memory>
#include <string>

#include <ferry/base/directory.h>
#include <ferry/data/dataset.h>
#include <ferry/image/decode.h>
#include <ferry/report/findings.h>
#include <ferry/run/records.h>

namespace ferry::report {

// What the report shows of validation.
struct Validation {
  // May be null.
  std::shared_ptr<const Dataset> samples;
  DecodeOptions decoding;
  // The figures to draw, and the one that marks the best epoch.
  std::vector<Figure> figures;
  Figure best;
  bool is_of_text = false;
};

// Is called later, on the report's own thread, and only for the epochs that are shown.
using Examine = std::function<Findings()>;

// Keeps a run folder's report.html and TensorBoard events current, from a thread of its own that
// works at most a fiftieth of the time. A failure during training costs only a warning.
class Reporter {
 public:
  // Starts from the epochs in the folder's metrics.jsonl. `folder` must outlive this.
  Reporter(const Directory& folder, Summary summary, const Validation& validation);
  // Without `finish`, marks the run as stopped.
  ~Reporter();

  // Returns at once. `examine` may be empty.
  void add_epoch(const Metrics& metrics, Examine examine);

  // Returns once both are written, and throws if one could not be. `examine`, unless it is empty,
  // replaces that of the last epoch.
  void finish(const Summary& summary, const std::string& verdict, Examine examine = {});

 private:
  class Writer;
  std::unique_ptr<Writer> writer_;
};

}  // namespace ferry::report
