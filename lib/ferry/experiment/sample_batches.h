#pragma once

#include <memory>

#include <ferry/experiment/hardware.h>
#include <ferry/loader/text_batches.h>

namespace ferry {

// The batches of a dataset of images or of texts.
class SampleBatches {
 public:
  SampleBatches(std::shared_ptr<const Dataset> dataset, const Settings& settings, Split split,
                const Hardware& hardware);

  BatchSource& source() const { return images_ ? static_cast<BatchSource&>(*images_) : *texts_; }
  Samples samples() const {
    return {*dataset_, images_ ? images_->last_samples() : texts_->last_samples(), images_.get()};
  }

 private:
  std::shared_ptr<const Dataset> dataset_;
  // One of these is null.
  std::unique_ptr<Loader> images_;
  std::unique_ptr<TextBatches> texts_;
};

}  // namespace ferry
