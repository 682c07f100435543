#pragma once

#include <ferry/image/image.h>

namespace ferry::detail {

// One of EXIF's eight ways to store a picture.
class Orientation {
 public:
  explicit Orientation(int code)
      : transposed_(code >= 5),
        mirrored_x_(code == 2 || code == 3 || code == 7 || code == 8),
        mirrored_y_(code == 3 || code == 4 || code == 6 || code == 7) {}

  Size upright(Size stored) const {
    return transposed_ ? Size{stored.height, stored.width} : stored;
  }
  // Where a part of the upright image lies in the stored one.
  Rect stored(Rect upright, Size stored_size) const;
  ImageView turn_upright(ImageView stored, Image& target) const;

 private:
  bool transposed_;
  // Along the stored image's axes.
  bool mirrored_x_;
  bool mirrored_y_;
};

}  // namespace ferry::detail
