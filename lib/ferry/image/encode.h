#pragma once

#include <string>

#include <ferry/image/image.h>

namespace ferry {

// The bytes of a grey or RGB PNG file.
std::string encode_png(ImageView image);

}  // namespace ferry
