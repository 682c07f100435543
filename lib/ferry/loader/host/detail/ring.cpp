#include <ferry/loader/host/detail/ring.h>

#include <algorithm>
#include <utility>

#include <ferry/augment/draw.h>
#include <ferry/loader/host/shared_cache.h>

namespace ferry::detail {
namespace {

// WSL refuses to pin much more than 500 MB in all, and validation needs a ring too.
constexpr size_t kMaxBytesOfCrops = 256 << 20;
constexpr size_t kMaxBytesOfOutputs = 96 << 20;
constexpr size_t kMaxPageBytes = 4 << 20;
// Beside those prefetched: one being uploaded, and one more submitted early.
constexpr size_t kBatchesInUpload = 2;
constexpr size_t kAlignment = 256;

// A photo of ImageNet's size has about four times the pixels of an output, and its average crop
// two.
size_t expected_batch_bytes(const LoaderOptions& options, const Contents& contents,
                            bool sizes_vary) {
  return options.batch_size * output_size(options).area() * contents.format.bytes() *
         (sizes_vary ? 4 : 1);
}

// Points the batch's arrays into `head`, if there is one, and returns how long they are in all.
size_t lay_out(const LoaderOptions& options, const Contents& contents, uint8_t* head,
               HostBatch& batch) {
  batch.format = contents.format;
  batch.target_size = contents.target_size;
  size_t bytes = 0;
  const auto add = [&]<class T>(T*& array, bool wanted, size_t each = 1) {
    if (!wanted) return;
    if (head != nullptr) array = reinterpret_cast<T*>(head + bytes);
    bytes += round_up(options.batch_size * each * sizeof(T), kAlignment);
  };
  add(batch.targets, true, batch.target_bytes());
  add(batch.mixed_targets, options.augment.mixes(), batch.target_bytes());
  add(batch.mixed_shares, options.augment.mixes());
  add(batch.plans, true);
  add(batch.ops, contents.delivery == Delivery::planned && has_pixel_ops(options.augment));
  add(batch.images, contents.images_in_head, output_size(options).area() * *options.channels);
  add(batch.masks, contents.images_in_head && contents.format.has_mask,
      output_size(options).area());
  return bytes;
}

size_t count_pages(size_t batches, size_t batch_bytes, size_t page_bytes, bool sizes_vary) {
  const size_t limit = sizes_vary ? kMaxBytesOfCrops : kMaxBytesOfOutputs;
  return std::min(limit, (batches + 1) * round_up(batch_bytes, page_bytes)) / page_bytes;
}

std::shared_ptr<PinnableMemory> memory_for_ring(const LoaderOptions& options, size_t bytes) {
  return options.shared_cache ? options.shared_cache->ring_memory(bytes)
                              : std::make_shared<PinnableMemory>(bytes);
}

}  // namespace

Contents::Contents(const Dataset& dataset, const LoaderOptions& options, Split split,
                   Delivery delivery)
    : delivery(delivery),
      format{*options.channels, dataset.has_masks()},
      target_size(dataset.target_size()),
      whole_images(split == Split::validation && options.augment.crop == Crop::scaled),
      images_in_head(delivery == Delivery::rendered && !whole_images) {}

size_t Ring::head_bytes(const LoaderOptions& options, const Contents& contents) {
  HostBatch unused;
  return lay_out(options, contents, nullptr, unused);
}

Ring::Ring(const LoaderOptions& options, const Contents& contents, bool sizes_vary)
    : options_(options),
      contents_(contents),
      batch_count_(std::max(1, *options.prefetch) + kBatchesInUpload),
      head_bytes_(head_bytes(options, contents)),
      page_bytes_(sizes_vary ? kMaxPageBytes
                             : std::min(kMaxPageBytes,
                                        round_up(expected_batch_bytes(options, contents, false),
                                                 kAlignment))),
      page_count_(contents.images_in_head
                      ? 0
                      : count_pages(batch_count_,
                                    expected_batch_bytes(options, contents, sizes_vary),
                                    page_bytes_, sizes_vary)),
      spare_pages_(std::min<size_t>(page_count_ / 4, 4)),
      memory_(memory_for_ring(options, batch_count_ * head_bytes_ + page_count_ * page_bytes_)),
      free_count_(page_count_) {
  for (size_t page = page_count_; page-- > 0;) {
    free_.push_back(memory_->data() + batch_count_ * head_bytes_ + page * page_bytes_);
  }
}

void Ring::assign_head(HostBatch& batch, size_t number) const {
  batch.head = memory_->data() + number * head_bytes_;
  batch.head_bytes = lay_out(options_, contents_, batch.head, batch);
}

Page Ring::take_page(size_t bytes, Page::Use use) {
  Page page{.capacity = std::max(bytes, page_bytes_), .use = use};
  if (bytes > page_bytes_ || free_.empty()) {
    page.own_memory = std::make_unique_for_overwrite<uint8_t[]>(page.capacity);
    page.data = page.own_memory.get();
  } else {
    page.data = free_.back();
    free_.pop_back();
    --free_count_;
  }
  return page;
}

Ring::Piece Ring::take_piece(HostBatch& batch, size_t bytes, Page::Use use) {
  const std::lock_guard lock(mutex_);
  auto page = std::ranges::find_if(batch.pages, [&](const Page& candidate) {
    return candidate.use == use && candidate.used + bytes <= candidate.capacity;
  });
  if (page == batch.pages.end()) page = batch.pages.insert(page, take_page(bytes, use));
  const size_t offset = std::exchange(page->used, page->used + bytes);
  return {static_cast<int>(page - batch.pages.begin()), offset, page->data + offset};
}

Placement Ring::place(HostBatch& batch, ImageView image, Page::Use use) {
  const Piece piece = take_piece(batch, image.packed_bytes(), use);
  image.copy_to(piece.data);
  return {piece.page, piece.offset, piece.offset, image.size};
}

uint8_t* Ring::reserve(HostBatch& batch, size_t bytes, Page::Use use) {
  return take_piece(batch, aligned(bytes), use).data;
}

void Ring::reclaim_pages(HostBatch& batch) {
  const std::lock_guard lock(mutex_);
  for (const Page& page : batch.pages) {
    if (!page.own_memory) free_.push_back(page.data);
  }
  free_count_ = free_.size();
  batch.pages.clear();
}

}  // namespace ferry::detail
