#include <ferry/check/detail/scan.h>

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/base/parallel.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/data/record_pixels.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/loader/host/mask_reader.h>
#include <ferry/platform/resources.h>

namespace ferry::check {
namespace {

// A sketch needs no more, and a JPEG decodes fastest at an eighth of its size.
constexpr int kScannedSide = 48;
// JPEG leaves an even colour this uneven.
constexpr int kBlankSpread = 2;

class BothSplits final : public Dataset {
 public:
  explicit BothSplits(const Source& source) : train_(source.train), val_(source.val) {}

  size_t size() const override { return train_->size() + (val_ ? val_->size() : 0); }
  int64_t label(size_t index) const override { return split(index).label(within(index)); }
  void read(size_t index, Record& record) const override {
    split(index).read(within(index), record);
  }
  std::string name(size_t index) const override { return split(index).name(within(index)); }
  bool has_masks() const override { return train_->has_masks(); }
  void read_mask(size_t index, Record& record) const override {
    split(index).read_mask(within(index), record);
  }
  std::string mask_name(size_t index) const override {
    return split(index).mask_name(within(index));
  }
  size_t target_size() const override { return train_->target_size(); }
  void read_target(size_t index, std::span<float> values) const override {
    split(index).read_target(within(index), values);
  }

 private:
  const Dataset& split(size_t index) const { return index < train_->size() ? *train_ : *val_; }
  size_t within(size_t index) const {
    return index < train_->size() ? index : index - train_->size();
  }

  std::shared_ptr<const Dataset> train_;
  std::shared_ptr<const Dataset> val_;
};

template <class Value>
uint64_t hash_values(std::span<const Value> values, uint64_t seed = 0) {
  return hash_bytes({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, seed);
}

uint64_t hash_pixels(ImageView image) {
  uint64_t hash = image.size.width;
  for (int y = 0; y < image.size.height; ++y) {
    hash = hash_values(std::span(image.row(y), image.row_bytes()), hash);
  }
  return hash;
}

bool is_even(ImageView image) {
  for (int y = 0; y < image.size.height; ++y) {
    for (size_t at = 0; at < image.row_bytes(); ++at) {
      if (std::abs(image.row(y)[at] - image.pixels[at % image.channels]) > kBlankSpread)
        return false;
    }
  }
  return true;
}

// Each thread has its own copy.
struct Scanner {
  void operator()(uint32_t sample) {
    Flaw at_fault = Flaw::unreadable;
    try {
      const ImageHeader header = scan_image(sample);
      at_fault = Flaw::wrong_mask;
      scan_target(sample, header);
    } catch (const InputError& error) {
      const std::lock_guard lock(mutex);
      scan.flaws[sample] = {at_fault, error.what()};
    }
  }

  ImageHeader scan_image(uint32_t sample) {
    scan.samples->read(sample, record);
    const ImageHeader header = detail::header_of(record);
    const ImageView pixels = detail::decode_record(decoder, record, at_least(kScannedSide));
    const Size size = header.upright_size();
    const bool is_whole = pixels.size == size;
    Scanned& image = scan.images[sample];
    image.content = is_whole ? hash_pixels(pixels) : hash_values<uint8_t>(record.bytes);
    image.sketch = sketch_of(pixels);
    // A thin line may vanish from the reduced image.
    if (is_even(pixels) && is_even(detail::decode_record(decoder, record, at_least(kMaxImageSide))))
      note(sample, Flaw::blank, "one colour");
    image.size = size;
    return header;
  }

  void scan_target(uint32_t sample, const ImageHeader& header) {
    const Dataset& samples = *scan.samples;
    uint64_t& hash = scan.images[sample].target;
    std::vector<size_t> present;
    if (masks) {
      const ImageView classes = masks->read(samples, sample, header);
      hash = hash_pixels(classes);
      std::array<bool, kVoid + 1> seen{};
      for (int y = 0; y < classes.size.height; ++y) {
        for (const uint8_t label : std::span(classes.row(y), classes.row_bytes()))
          seen[label] = true;
      }
      for (size_t label = 0; label < scan.classes.size(); ++label) {
        if (seen[label]) present.push_back(label);
      }
      if (present.empty()) note(sample, Flaw::ignored_mask, samples.mask_name(sample));
    } else if (target == TargetKind::label) {
      hash = samples.label(sample);
      present = {hash};
    } else {
      std::vector<float> values(samples.target_size());
      samples.read_target(sample, values);
      hash = hash_values<float>(values);
      for (size_t tag = 0; tag < scan.classes.size(); ++tag) {
        if (values[tag] > 0) present.push_back(tag);
      }
    }
    if (scan.is_validation(sample)) return;
    const std::lock_guard lock(mutex);
    for (const size_t label : present) {
      ClassTally& tally = scan.classes.at(label);
      tally = {tally.images + 1, std::min(tally.example.value_or(sample), sample)};
    }
  }

  void note(uint32_t sample, Flaw flaw, const std::string& detail) {
    const std::lock_guard lock(mutex);
    scan.flaws.try_emplace(sample, flaw, detail);
  }

  Scan& scan;
  std::mutex& mutex;
  TargetKind target;
  std::optional<MaskReader> masks;
  ImageDecoder decoder{scan.decoding};
  Record record;
};

}  // namespace

Scan::Scan(const Source& source, const LoaderOptions& options, TargetKind target,
           size_t class_count)
    : samples(std::make_shared<BothSplits>(source)),
      training_samples(source.train->size()),
      decoding(decoding_of(options)),
      threads(std::max(1, options.workers.value_or(std::max(2, usable_cores())))),
      images(samples->size()),
      classes(class_count) {
  for (const Dataset* split : {source.train.get(), source.val.get()}) {
    if (split == nullptr) continue;
    std::vector<uint32_t> order(split->size());
    std::iota(order.begin(), order.end(), 0);
    split->will_read(order);
  }
  std::mutex mutex;
  Scanner scanner{*this, mutex, target};
  if (samples->has_masks()) scanner.masks.emplace(options.masks);
  in_parallel(images.size(), scanner);
}

void Scan::in_parallel(size_t count, const std::function<void(uint32_t)>& visit) const {
  const auto visit_unless_stopped = [visit](size_t index) {
    throw_if_stopped();
    visit(index);
  };
  visit_in_parallel(count, threads, visit_unless_stopped, [&](size_t begun) {
    log::status(fmt::format("{} of {} images", human_count(begun), human_count(count)));
  });
  log::status("");
}

}  // namespace ferry::check
