#include <ferry/experiment/sample_batches.h>

#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/train/precision.h>

namespace ferry {

SampleBatches::SampleBatches(std::shared_ptr<const Dataset> dataset, const Settings& settings,
                             Split split, const Hardware& hardware)
    : dataset_(std::move(dataset)) {
  const LoaderOptions& options = settings.loader;
  if (!dataset_->holds_text()) {
    images_ = std::make_unique<Loader>(dataset_, hardware.share_of_host(options), split,
                                       hardware.device(), dtype_of(hardware.precision()));
    return;
  }
  texts_ = std::make_unique<TextBatches>(
      dataset_, *settings.text_model->tokenizer, settings.max_tokens,
      TensorBatchOptions{options.batch_size, options.seed}, split, hardware.device());
  log::info(c10::str("tokens     ", texts_->describe()));
  if (10 * texts_->count_cut() > std::ssize(*dataset_) &&
      settings.max_tokens < settings.text_model->config.positions) {
    log::warn(c10::str(human_count(texts_->count_cut()), " of ", human_count(std::ssize(*dataset_)),
                       " texts lose their ends. To keep more, raise data.max_tokens, up to ",
                       settings.text_model->config.positions));
  }
}

}  // namespace ferry
