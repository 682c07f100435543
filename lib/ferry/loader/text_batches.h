#pragma once

#include <ferry/data/dataset.h>
#include <ferry/loader/tensor_batches.h>
#include <ferry/text/word_piece.h>

namespace ferry {

// Turns a dataset that holds text into batches of TextInputs. It tokenises all texts at the start.
class TextBatches final : public BatchSource {
 public:
  TextBatches(std::shared_ptr<const Dataset> texts, const WordPiece& tokenizer, int max_tokens,
              const TensorBatchOptions& options, Split split, at::Device device);

  at::Device device() const override { return device_; }
  int64_t batches_per_epoch() const override { return order_.batches_per_epoch(); }
  void start(int64_t epoch, int64_t first_batch) override { order_.start(epoch, first_batch); }
  std::optional<Batch> next() override;
  bool share(int rank, int processes) override { return order_.share(rank, processes); }

  const std::vector<uint32_t>& last_samples() const { return last_samples_; }
  // Returns a line on the texts' lengths.
  std::string describe() const;
  int64_t count_cut() const { return cut_; }

 private:
  at::Tensor targets_of(const std::vector<uint32_t>& samples) const;

  std::shared_ptr<const Dataset> texts_;
  const int max_tokens_;
  const at::Device device_;
  // It gives the numbers of each batch's samples.
  TensorBatches order_;
  std::vector<uint32_t> last_samples_;

  // All tokens end to end, where each sample starts, and the length of its first text.
  std::vector<int32_t> ids_;
  std::vector<int64_t> starts_{0};
  std::vector<int32_t> first_lengths_;
  int64_t cut_ = 0;
};

}  // namespace ferry
