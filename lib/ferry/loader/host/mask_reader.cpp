#include <ferry/loader/host/mask_reader.h>

#include <fmt/core.h>

#include <ferry/base/log.h>
#include <ferry/loader/host/detail/mask_encoder.h>
#include <ferry/loader/host/host_batch.h>

namespace ferry {

MaskReader::MaskReader(const MaskOptions& options)
    : encoder_(std::make_shared<detail::MaskEncoder>(options)),
      has_warned_(std::make_shared<std::atomic<bool>>()),
      turn_(options.turn) {}

// Some labelling tools show a photo upright, and others as it is stored.
bool MaskReader::should_turn(const Dataset& dataset, size_t index, const ImageHeader& image) const {
  if (image.orientation == 1 || mask_.was_turned) return false;
  if (turn_) return *turn_;
  if (image.size != image.upright_size()) return mask_.size == image.size;
  if (!record_.raw && !has_warned_->exchange(true)) {
    log::warn(fmt::format(
        "{} is turned by its EXIF orientation, and its mask is not. Look at them with `ferry "
        "preview`; set data.turn_masks=true if they do not match, and false if they do",
        dataset.name(index)));
  }
  return false;
}

ImageView MaskReader::read(const Dataset& dataset, size_t index, const ImageHeader& image) {
  detail::read_mask(dataset, index, encoder_->part(), record_, mask_);
  const std::string file = dataset.mask_name(index);
  const bool turns = should_turn(dataset, index, image);
  if (const Size size = turns ? image.size : image.upright_size(); mask_.size != size) {
    throw detail::WrongMask(
        fmt::format("the mask {} is {}x{}, but its image {} is {}x{}", file, mask_.size.width,
                    mask_.size.height, dataset.name(index), size.width, size.height),
        mask_.size == Size{size.height, size.width}
            ? "one seems to be turned: save both upright, or leave data.turn_masks at auto if "
              "EXIF turns the image"
            : "resize the mask by nearest neighbour, or check that it belongs to this image");
  }
  const ImageView classes = encoder_->encode(mask_, file, classes_);
  // Its values take four bytes a pixel.
  if (classes.size.area() > kLargeImagePixels) mask_ = Mask();
  return turn_upright(classes, turns ? image.orientation : 1, turned_);
}

std::string MaskReader::key() const {
  return encoder_->key() + (turn_ ? fmt::format(" turn {}", *turn_) : "");
}

std::vector<uint8_t> stored_values(const MaskOptions& options) {
  return detail::MaskTable(options.values).first_bytes();
}

}  // namespace ferry
