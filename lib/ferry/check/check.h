// Reads every sample of a dataset once, and says what is wrong with it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/data/source.h>
#include <ferry/loader/host/options.h>

namespace ferry::check {

// The cases of one kind of problem.
struct Finding {
  struct Case {
    // An index into `Result::samples`. A case about a whole class may have none.
    std::optional<uint32_t> sample;
    std::string detail;
    // The image that `sample` is a copy of.
    std::optional<uint32_t> original;
  };

  // Its key in the JSON file.
  std::string id;
  std::string title;
  std::string advice;
  // A fault spoils training or its scores. Anything else is only worth a look.
  bool is_fault = false;
  std::vector<Case> cases;
};

struct Result {
  // The training samples, and then the validation samples.
  std::shared_ptr<const Dataset> samples;
  // Every kind, even those without cases.
  std::vector<Finding> findings;

  size_t faults() const;
};

// `options` are fitted. `classes` names the classes, tags or numbers.
Result check_data(const Source& source, const LoaderOptions& options,
                  const std::vector<std::string>& classes, TargetKind target);

}  // namespace ferry::check
