#include <ferry/experiment/linear_probe.h>

#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/tensor.h>

#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/experiment/layer_rates.h>
#include <ferry/loader/tensor_batches.h>
#include <ferry/tensor/batch_tensors.h>
#include <ferry/tensor/features.h>
#include <ferry/train/precision.h>

namespace ferry {
namespace {

class HeadAlone final : public detail::AnyModule {
 public:
  HeadAlone(const Model& classifier, at::ScalarType dtype) : head_(classifier), dtype_(dtype) {
    for (const auto& [name, parameter] : classifier.parameters()) {
      if (!parameter.is_same(head_.weight) && !parameter.is_same(head_.bias))
        parameter.set_requires_grad(false);
    }
  }

  Outputs forward(const Batch& batch) override {
    return at::linear(batch.inputs, head_.weight, head_.bias);
  }
  NamedTensors parameters() const override { return head_.model.parameters(); }
  NamedTensors buffers() const override { return head_.model.buffers(); }
  void set_training(bool /*on*/, const detail::NameTest& /*is_frozen*/) override {}

  at::Tensor features_of(const Batch& batch) const { return head_.inputs_for(batch, dtype_); }

 private:
  LinearHead head_;
  at::ScalarType dtype_;
};

class TrainingFeatures final : public BatchSource {
 public:
  TrainingFeatures(std::shared_ptr<const HeadAlone> head, const RunData& data)
      : head_(std::move(head)),
        images_(*data.train_loader),
        batches_(data.train_samples, std::bind_front(&TrainingFeatures::fetch, this),
                 {data.settings.loader.batch_size, data.settings.loader.seed}, Split::training,
                 images_.device()) {}

  at::Device device() const override { return batches_.device(); }
  int64_t batches_per_epoch() const override { return batches_.batches_per_epoch(); }
  std::optional<Batch> next() override { return batches_.next(); }
  bool share(int rank, int processes) override { return batches_.share(rank, processes); }

  void start(int64_t epoch, int64_t first_batch) override {
    if (!all_.inputs.defined()) compute();
    batches_.start(epoch, first_batch);
  }

 private:
  void compute() {
    std::vector<at::Tensor> features;
    std::vector<at::Tensor> targets;
    for (const Batch& batch : images_.epoch(0)) {
      throw_if_stopped();
      log::status(c10::str("computing features: batch ", features.size() + 1, " of ",
                           images_.batches_per_epoch()));
      features.push_back(head_->features_of(batch));
      targets.push_back(batch.targets.clone());
    }
    all_ = {at::cat(features), at::cat(targets)};
  }

  // Other samples stand in for those that were unreadable, as they do in a Loader.
  Batch fetch(std::span<const int64_t> indices) const {
    const at::Tensor rows = at::tensor(at::IntArrayRef(indices.data(), indices.size()))
                                .remainder(all_.size())
                                .to(device());
    return with_each_tensor(all_, [&](const at::Tensor& all) { return all.index_select(0, rows); });
  }

  std::shared_ptr<const HeadAlone> head_;
  Loader& images_;
  Batch all_;
  TensorBatches batches_;
};

// The loader still goes through its batches, since the report asks it which samples they held.
class ValidationFeatures final : public BatchSource {
 public:
  ValidationFeatures(std::shared_ptr<const HeadAlone> head, Loader& images)
      : head_(std::move(head)), images_(images) {}

  at::Device device() const override { return images_.device(); }
  int64_t batches_per_epoch() const override { return images_.batches_per_epoch(); }
  void start(int64_t epoch, int64_t first_batch) override { images_.start(epoch, first_batch); }
  bool share(int rank, int processes) override { return images_.share(rank, processes); }
  void settled() override { images_.settled(); }

  std::optional<Batch> next() override {
    std::optional<Batch> batch = images_.next();
    if (!batch) return batch;
    at::Tensor& features = features_[images_.last_samples()];
    if (!features.defined()) features = head_->features_of(*batch);
    batch->inputs = features;
    return batch;
  }

 private:
  std::shared_ptr<const HeadAlone> head_;
  Loader& images_;
  std::map<std::vector<uint32_t>, at::Tensor> features_;
};

}  // namespace

LinearProbe make_linear_probe(const Model& classifier, const RunData& data) {
  const auto head =
      std::make_shared<HeadAlone>(classifier, dtype_of(data.settings.train.precision));
  log::info("probe      only `" + head_of(classifier) +
            "` learns, from features that are computed once, with no augmentation");
  LinearProbe probe{Model(std::shared_ptr<detail::AnyModule>(head)),
                    std::make_unique<TrainingFeatures>(head, data)};
  if (data.val_loader != nullptr)
    probe.val = std::make_unique<ValidationFeatures>(head, *data.val_loader);
  return probe;
}

}  // namespace ferry
