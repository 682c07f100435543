// Which part of a packed JPEG a portion needs, and its decoding on the CPU.
#pragma once

#include <ferry/image/decode.h>
#include <ferry/image/jpeg/job.h>

namespace ferry::jpeg {

inline Size upright_size(const Frame& frame) {
  return ImageHeader{{frame.width, frame.height}, frame.orientation}.upright_size();
}

// Whether a job can give this image at that reduction.
bool can_decode(const Frame& frame, int reduction);

// Its pixels will be those of ImageDecoder. The caller sets the three addresses.
Job make_job(const Frame& frame, const Portion& portion, int channels);

// The rows of a whole file that a job reads, or all of them.
class Excerpt {
 public:
  explicit Excerpt(const Packed& whole) : whole_(whole), header_(whole) {}
  Excerpt(const Packed& whole, const Job& job);

  size_t bytes() const { return header_.bytes(); }
  // `target` is aligned as a Packed.
  void copy_to(uint8_t* target) const;

 private:
  const Packed& whole_;
  Packed header_;
};

// Does what the GPU's kernels do, with a job whose addresses are set.
void run(const Job& job);

}  // namespace ferry::jpeg
