#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/loader/host/host_batch.h>
#include <ferry/loader/host/mapped_memory.h>
#include <ferry/loader/host/output_size.h>

namespace ferry::detail {

// What a feed's batches are made of.
struct Contents {
  // `options` are fitted.
  Contents(const Dataset& dataset, const LoaderOptions& options, Split split, Delivery delivery);

  Delivery delivery;
  PixelFormat format;
  size_t target_size;
  // Validation images at their own sizes, padded to the largest of their batch.
  bool whole_images;
  // Whether the workers write finished images into a batch's head, instead of crops into pages.
  bool images_in_head;
};

// The one block of memory that batches are written to, and that the loader pins: a head for each
// batch, then pages that batches take as they need them, since crops differ in size.
class Ring {
 public:
  // `options` are fitted, and their `prefetch` set.
  Ring(const LoaderOptions& options, const Contents& contents, bool sizes_vary);

  // The bytes of each batch's head.
  static size_t head_bytes(const LoaderOptions& options, const Contents& contents);

  PinnableMemory& memory() const { return *memory_; }
  size_t batch_count() const { return batch_count_; }
  void assign_head(HostBatch& batch, size_t number) const;

  size_t page_bytes() const { return page_bytes_; }
  // Whether every worker could start on a sample without the pages running out.
  bool has_spare_pages() const { return free_count_ >= spare_pages_; }

  // Copies `image` into one of the batch's pages, from any thread. It never waits: past the
  // ring's end it takes ordinary memory.
  Placement place(HostBatch& batch, ImageView image, Page::Use use);
  // The same for bytes that the caller writes. They are aligned for any type.
  uint8_t* reserve(HostBatch& batch, size_t bytes, Page::Use use);
  void reclaim_pages(HostBatch& batch);

 private:
  struct Piece {
    int page;
    size_t offset;
    uint8_t* data;
  };
  Page take_page(size_t bytes, Page::Use use);
  Piece take_piece(HostBatch& batch, size_t bytes, Page::Use use);

  const LoaderOptions& options_;
  const Contents contents_;
  const size_t batch_count_;
  const size_t head_bytes_;
  const size_t page_bytes_;
  const size_t page_count_;
  const size_t spare_pages_;
  const std::shared_ptr<PinnableMemory> memory_;

  std::mutex mutex_;
  std::vector<uint8_t*> free_;
  std::atomic<size_t> free_count_;
};

}  // namespace ferry::detail
