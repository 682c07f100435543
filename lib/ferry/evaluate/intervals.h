// Confidence intervals for any metric that can merge, by a jackknife over samples or groups.
#pragma once

#include <functional>
#include <memory>

#include <ferry/report/findings.h>
#include <ferry/tasks/observer.h>
#include <ferry/train/task.h>

namespace ferry {

// It deals the groups, or the samples, into blocks, and keeps a metric for each block. It must not
// be captured in a CUDA graph.
class IntervalCollector final : public Collector {
 public:
  using MakeMetric = std::function<std::shared_ptr<Metric>()>;

  // It passes everything on to `observer`, which may be null.
  IntervalCollector(const Samples& samples, int outputs, MakeMetric make_metric,
                    Collector* observer);

  void reset() override;
  at::Tensor digest(const Outputs& outputs, const Batch& batch) override;
  void keep(const at::Tensor& digested, const Batch& batch) override;

  // `metrics` are those of the whole pass.
  report::Intervals intervals(const Metrics& metrics) const;

 private:
  const std::vector<uint32_t>& last_;
  MakeMetric make_metric_;
  Collector* observer_;
  bool can_merge_ = false;
  bool has_groups_ = false;
  int64_t units_ = 0;
  // By sample.
  std::vector<uint32_t> blocks_;
  std::map<uint32_t, std::shared_ptr<Metric>> metrics_;
};

}  // namespace ferry
