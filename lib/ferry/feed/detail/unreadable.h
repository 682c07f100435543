#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/feed/options.h>
#include <ferry/feed/report.h>

namespace ferry::detail {

// The samples found to be unreadable. Every method may be called from any thread.
class Unreadable {
 public:
  Unreadable(const Dataset& dataset, const LoaderOptions& options);

  bool contains(uint32_t index) const;
  // Logs it, the first time.
  void add(uint32_t index, const std::string& reason);
  void throw_if_too_many() const;
  std::vector<SkippedFile> files() const;

 private:
  const Dataset& dataset_;
  const double max_share_;
  const size_t total_;
  mutable std::mutex mutex_;
  std::map<uint32_t, std::string> reasons_;
};

}  // namespace ferry::detail
