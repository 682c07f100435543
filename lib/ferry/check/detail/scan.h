// The one pass over every file.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include <ferry/check/detail/likeness.h>
#include <ferry/data/source.h>
#include <ferry/image/decode.h>
#include <ferry/loader/host/options.h>

namespace ferry::check {

enum class Flaw { unreadable, wrong_mask, blank, ignored_mask };

struct Scanned {
  // Upright. It stays empty if the image is unreadable.
  Size size;
  // Hashes. Equal `content` means equal pixels, and equal `target` an equal label or mask.
  uint64_t content = 0;
  uint64_t target = 0;
  Sketch sketch;

  bool was_read() const { return size.width > 0; }
};

struct ClassTally {
  int64_t images = 0;
  // The first training image that has the class.
  std::optional<uint32_t> example;
};

struct Scan {
  Scan(const Source& source, const LoaderOptions& options, TargetKind target, size_t class_count);

  // Calls it with each index below `count`, and shows the progress. Each thread has its own copy.
  void in_parallel(size_t count, const std::function<void(uint32_t)>& visit) const;

  bool is_validation(uint32_t sample) const { return sample >= training_samples; }

  // The training samples, and then the validation samples.
  std::shared_ptr<const Dataset> samples;
  size_t training_samples;
  DecodeOptions decoding;
  int threads;

  std::vector<Scanned> images;
  // Each sample's worst flaw, and a few words about it.
  std::map<uint32_t, std::pair<Flaw, std::string>> flaws;
  // Of the training split.
  std::vector<ClassTally> classes;
};

}  // namespace ferry::check
