#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/loader/host/detail/first_fetch.h>
#include <ferry/loader/host/detail/preparation.h>
#include <ferry/loader/host/detail/ring.h>
#include <ferry/loader/host/detail/unreadable.h>
#include <ferry/loader/host/mask_reader.h>
#include <ferry/loader/host/pixel_store.h>

namespace ferry::detail {

// What the workers of one feed have in common.
struct FeedContext {
  // `options` are fitted, and their `prefetch` set.
  FeedContext(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options, Split split,
              Delivery delivery);

  const std::shared_ptr<const Dataset> dataset;
  const Split split;
  const Contents contents;
  const Preparation preparation;
  const std::optional<MaskReader> masks;
  // For validation, without any augmentation.
  const LoaderOptions options;
  // Whether a JPEG's own pixels are all that a sample needs, so that a packed file can stand for
  // it.
  const bool packs_jpegs;
  const bool gpu_decodes;
  PixelStore store;
  Ring ring;
  Unreadable unreadable;
  std::vector<std::atomic<FirstFetch::State>> first_fetches;
  std::atomic<bool> has_reduced = false;
  std::atomic<int64_t> reads = 0;
};

}  // namespace ferry::detail
