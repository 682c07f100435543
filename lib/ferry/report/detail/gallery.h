#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/image/decode.h>
#include <ferry/report/findings.h>

namespace ferry::report {

// Turns sections into HTML, with a picture of each example.
class Gallery {
 public:
  Gallery(std::shared_ptr<const Dataset> samples, DecodeOptions decoding)
      : samples_(std::move(samples)), decoding_(std::move(decoding)) {}

  // Unless it `may_read`, it shows only the pictures that it has already. An `epoch` of 0 is not
  // mentioned.
  std::string render(const std::vector<Section>& sections, int64_t epoch, bool may_read);

 private:
  // Returns an <img> or the sample's text, or nothing where the sample cannot be read.
  std::string thumbnail_of(uint32_t sample) const;
  // Drops the thumbnails that these sections do not show, and adds those that are missing.
  void update_thumbnails(const std::vector<Section>& sections, bool may_read);
  std::string figure_of(const Example& example, std::string pictures) const;

  std::shared_ptr<const Dataset> samples_;
  DecodeOptions decoding_;
  // Most of the worst samples stay so from epoch to epoch, and keep their pictures.
  std::map<uint32_t, std::string> thumbnails_;
};

}  // namespace ferry::report
