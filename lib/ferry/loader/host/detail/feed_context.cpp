#include <ferry/loader/host/detail/feed_context.h>

namespace ferry::detail {
namespace {

LoaderOptions for_split(LoaderOptions options, Split split) {
  if (split == Split::validation) options.augment = {.crop = Crop::center};
  return options;
}

}  // namespace

FeedContext::FeedContext(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options,
                         Split split, Delivery delivery)
    : dataset(std::move(dataset)),
      split(split),
      contents(*this->dataset, options, split, delivery),
      preparation(options, split),
      masks(contents.format.has_mask ? std::optional(MaskReader(options.masks)) : std::nullopt),
      options(for_split(options, split)),
      packs_jpegs(!masks && !contents.whole_images && options.bands.empty() &&
                  (options.channels == 1 || options.channels == 3)),
      gpu_decodes(packs_jpegs && delivery == Delivery::planned &&
                  options.gpu_decode != GpuDecode::off),
      store(this->dataset, options,
            {.preparation = preparation.key() + (masks ? masks->key() : ""),
             .pixel_bytes = contents.format.bytes(),
             .has_gpu = delivery == Delivery::planned,
             .gpu_decodes = gpu_decodes,
             .waits_for_model = split == Split::training}),
      ring(this->options, contents, preparation.sizes_vary()),
      unreadable(*this->dataset, options),
      first_fetches(this->dataset->size()) {}

}  // namespace ferry::detail
