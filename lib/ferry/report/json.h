// The JSON that reports and evaluations read and write.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ferry/base/directory.h>
#include <ferry/report/findings.h>
#include <ferry/run/progress.h>

namespace ferry::report {

// Both throw InputError. From a summary.json, and from a run's metrics.jsonl.
std::vector<std::string> read_classes(const std::filesystem::path& file);
std::vector<Metrics> read_history(const Directory& run);

// One number of a summary.json; nothing where it has none.
std::optional<double> read_figure(const std::filesystem::path& file, const std::string& name);

// A cache of a report's sections, which a resumed run shows until its first validation.
struct SavedFindings {
  int64_t epoch = 0;
  std::string html;
};

std::string findings_json(const SavedFindings& findings);
// Returns empty findings if the text is damaged, or of another format.
SavedFindings parse_findings(const std::string& json);

// What `ferry eval --json` prints.
std::string evaluation_json(const Metrics& metrics, const Findings& findings,
                            const Intervals& intervals = {});

}  // namespace ferry::report
