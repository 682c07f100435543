#pragma once

#include <atomic>
#include <memory>

#include <ferry/data/dataset.h>
#include <ferry/image/decode.h>
#include <ferry/image/mask.h>
#include <ferry/loader/host/mask_options.h>

namespace ferry {

namespace detail {
class MaskEncoder;
}

// Reads a dataset's masks as classes. Each thread needs its own copy, and copies warn only once
// among them.
class MaskReader {
 public:
  // `options` are fitted.
  explicit MaskReader(const MaskOptions& options);

  // Returns a class or kVoid for each pixel of the upright image. The view lasts until the next
  // call. A mask that is unreadable, or does not fit, is an InputError.
  ImageView read(const Dataset& dataset, size_t index, const ImageHeader& image);

  // Differs between any two readers whose results may.
  std::string key() const;

 private:
  bool should_turn(const Dataset& dataset, size_t index, const ImageHeader& image) const;

  std::shared_ptr<const detail::MaskEncoder> encoder_;
  std::shared_ptr<std::atomic<bool>> has_warned_;
  std::optional<bool> turn_;
  Record record_;
  Mask mask_;
  Image classes_;
  Image turned_;
};

// Returns the byte that stands for each class in the dataset's own masks, if they have such a
// table.
std::vector<uint8_t> stored_values(const MaskOptions& options);

}  // namespace ferry
