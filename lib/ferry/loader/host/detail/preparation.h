#pragma once

#include <optional>
#include <string>

#include <ferry/image/decode.h>
#include <ferry/image/filter.h>
#include <ferry/loader/host/output_size.h>

namespace ferry::detail {

// What is done to an image alike in every epoch, so that the result can be cached. For a random
// resized crop that is no more than a reduction, and for a scaled one nothing; otherwise it is the
// whole resize and centre crop.
class Preparation {
 public:
  struct Steps {
    int reduction = 1;
    Size reduced;
    // From the reduced image to the prepared one, unless they are the same.
    std::optional<Mapping> resize;
    Size prepared;
  };

  // `options` are fitted.
  Preparation(const LoaderOptions& options, Split split);

  Steps steps_for(Size upright) const;
  const DecodeOptions& decoding() const { return decoding_; }
  // Whether prepared images may be larger than the output.
  bool sizes_vary() const { return keeps_size_ || smallest_crop_.has_value(); }
  // Differs between any two preparations whose pixels may.
  std::string key() const;
  Mapping centre_crop(Size size) const;

 private:
  bool is_enough(Size size) const;
  Mapping letterbox(Size size) const;

  DecodeOptions decoding_;
  Size output_;
  // Before a centre crop, an image is resized so that it just covers this.
  Size cover_;
  bool stretches_;
  bool pads_;
  bool keeps_size_;
  bool full_resolution_;
  // As a share of the area.
  std::optional<double> smallest_crop_;
};

}  // namespace ferry::detail
