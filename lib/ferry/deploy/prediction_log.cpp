#include <ferry/deploy/prediction_log.h>

#include <ATen/ops/cat.h>

namespace ferry {
namespace {

// The truth, the guess, and the logarithm of the probability of each.
constexpr int64_t kColumns = 4;

}  // namespace

class PredictionLog::Watcher final : public Metric {
 public:
  Watcher(std::shared_ptr<Metric> inner, std::shared_ptr<at::Tensor> latest)
      : inner_(std::move(inner)), latest_(std::move(latest)) {}

  void update(const at::Tensor& outputs, const Batch& batch) override {
    inner_->update(outputs, batch);
    const at::Tensor classes = at::cat({batch.targets.unsqueeze(1), outputs.argmax(1, true)}, 1);
    const at::Tensor rows = latest_->narrow(0, 0, batch.size());
    rows.narrow(1, 0, 2).copy_(classes);
    rows.narrow(1, 2, 2).copy_(outputs.log_softmax(1, at::kFloat).gather(1, classes));
  }

  void reset() override { inner_->reset(); }
  Metrics compute() const override { return inner_->compute(); }
  std::string score_name() const override { return inner_->score_name(); }

 private:
  std::shared_ptr<Metric> inner_;
  std::shared_ptr<at::Tensor> latest_;
};

PredictionLog::PredictionLog(Loader& loader)
    : loader_(loader), latest_(std::make_shared<at::Tensor>()) {}

Task PredictionLog::watch(Task task) const {
  task.metric = std::make_shared<Watcher>(std::move(task.metric), latest_);
  return task;
}

void PredictionLog::start(int64_t epoch, int64_t first_batch) {
  samples_.clear();
  copied_ = 0;
  loader_.start(epoch, first_batch);
}

std::optional<Batch> PredictionLog::next() {
  // Here and not in the metric, since a graph would freeze where the rows go.
  if (const int64_t count = std::ssize(samples_) - copied_; count > 0) {
    rows_.narrow(0, copied_, count).copy_(latest_->narrow(0, 0, count));
    copied_ += count;
  }
  std::optional<Batch> batch = loader_.next();
  if (!batch) return batch;
  if (!rows_.defined()) {
    const int64_t batch_size = loader_.options().batch_size;
    *latest_ = batch->targets.new_zeros({batch_size, kColumns}, at::kFloat);
    rows_ = latest_->new_zeros({batch_size * batches_per_epoch(), kColumns});
  }
  const std::vector<uint32_t>& samples = loader_.last_samples();
  samples_.insert(samples_.end(), samples.begin(), samples.end());
  return batch;
}

std::vector<report::Prediction> PredictionLog::take() {
  if (copied_ == 0) return {};
  const at::Tensor rows = rows_.narrow(0, 0, copied_).cpu();
  const float* row = rows.const_data_ptr<float>();
  std::vector<report::Prediction> predictions;
  predictions.reserve(copied_);
  for (int64_t at = 0; at < copied_; ++at, row += kColumns) {
    predictions.push_back(
        {samples_[at], static_cast<int64_t>(row[0]), static_cast<int64_t>(row[1]), row[2], row[3]});
  }
  return predictions;
}

}  // namespace ferry
