#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ferry/base/error.h>
#include <ferry/staging/record.h>

namespace ferry {

/// What a model learns from each image.
enum class TargetKind {
  /// One class: int64 in a batch.
  label,
  /// A class for each pixel: int64, H x W.
  mask,
  /// 1 or 0 for each tag: float32. NaN means unknown.
  tags,
  /// Measured values: float32. NaN means unknown.
  numbers,
};

namespace detail {
inline bool is_vector(TargetKind kind) {
  return kind == TargetKind::tags || kind == TargetKind::numbers;
}
}  // namespace detail

/// Labelled images. Every method may be called from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual size_t size() const = 0;
  virtual int64_t label(size_t index) const = 0;
  /// Overwrites `record`, reusing its memory. An InputError means that this one sample is
  /// unreadable; any other exception, that the source as a whole has failed.
  virtual void read(size_t index, Record& record) const = 0;

  /// What messages call the sample: its file, where it has one.
  virtual std::string name(size_t index) const { return "sample " + std::to_string(index); }

  /// Whether each sample has a mask in place of a label, which is then 0.
  virtual bool has_masks() const { return false; }
  /// As read(), for the mask: an image file, or one channel of class indices.
  virtual void read_mask(size_t index, Record& /*record*/) const {
    throw Error(name(index) + " has no mask");
  }
  virtual std::string mask_name(size_t index) const { return "the mask of " + name(index); }

  /// How many tags or numbers each sample has in place of a label, which is then 0.
  virtual size_t target_size() const { return 0; }
  /// Fills `values`, which has that size.
  virtual void read_target(size_t /*index*/, std::span<float> /*values*/) const {}

  /// Names this dataset from run to run, so that its pixels can be kept on disk. Empty: never.
  virtual std::string cache_key() const { return {}; }
  /// Changes whenever the sample's name, content or mask does. The source is asked once a run.
  virtual uint64_t version(size_t /*index*/) const { return 0; }

  /// A hint that samples will be wanted in this order; returns at once.
  virtual void will_read(std::span<const uint32_t> /*order*/) const {}

  /// Samples of one group, such as a patient's scans, stay on one side of a split that Ferry
  /// draws. Give every sample a name, or none.
  virtual std::string group_name(size_t /*index*/) const { return {}; }

  // For Ferry's own use. If true, `read` gives UTF-8 text, with a zero byte before any second text.
  virtual bool holds_text() const { return false; }
};

}  // namespace ferry
