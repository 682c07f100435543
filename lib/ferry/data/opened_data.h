#pragma once

#include <ferry/data/layouts/layout.h>
#include <ferry/staging/root.h>

namespace ferry {

constexpr int kMostStageThreads = 256;
constexpr int kMostFolds = 1000;

// Data that is listed and staged once, and can then be split in many ways.
class OpenedData {
 public:
  explicit OpenedData(const SourceOptions& options);

  // `options` may differ from the first only in the seeds, the folds and the validation fraction.
  Source split(const SourceOptions& options);

 private:
  std::string cache_key(detail::Urgency split) const;

  detail::Root root_;
  detail::Origin origin_;
  detail::Layout layout_;
  // The splits as the data has them. The second may be null.
  std::shared_ptr<const Dataset> train_;
  std::shared_ptr<const Dataset> val_;
  bool is_staging_ = false;
  bool may_have_groups_ = true;
};

}  // namespace ferry
