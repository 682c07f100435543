#include <ferry/check/detail/duplicates.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <unordered_map>

#include <ferry/data/record_pixels.h>

namespace ferry::check {
namespace {

constexpr int kMostDifferentBits = 10;
constexpr double kLeastSketchCorrelation = 0.98;
// Rounding a reduced JPEG's size shifts its pixels, which at this size no longer matters.
constexpr int kVerifiedSide = 384;

// Finds hashes that differ in few bits. Each is filed under its four quarters, and looked up under
// those and their neighbours by one bit. That is certain for up to 7 bits, and likely for 10.
class HashIndex {
 public:
  void add(uint64_t hash, uint32_t sample) {
    for (int quarter = 0; quarter < 4; ++quarter) {
      std::vector<Entry>& bucket = buckets_[bucket_of(hash, quarter)];
      if (bucket.size() < kBucketSize) bucket.push_back({hash, sample});
    }
  }

  // Returns the samples in order.
  std::vector<uint32_t> near(uint64_t hash) const {
    std::vector<uint32_t> found;
    for (int quarter = 0; quarter < 4; ++quarter) {
      for (int bit = 0; bit <= 16; ++bit) {
        for (const Entry& entry : buckets_[bucket_of(hash, quarter) ^ (1 << bit & 0xFFFF)]) {
          if (std::popcount(entry.hash ^ hash) <= kMostDifferentBits) found.push_back(entry.sample);
        }
      }
    }
    std::ranges::sort(found);
    found.erase(std::ranges::unique(found).begin(), found.end());
    return found;
  }

 private:
  struct Entry {
    uint64_t hash;
    uint32_t sample;
  };

  // This keeps the time linear where all images look alike.
  static constexpr size_t kBucketSize = 256;

  static size_t bucket_of(uint64_t hash, int quarter) {
    return quarter << 16 | (hash >> 16 * quarter & 0xFFFF);
  }

  std::vector<std::vector<Entry>> buckets_ = std::vector<std::vector<Entry>>(4 << 16);
};

// For one sample, the earlier image that is most like it among those of each kind.
struct Originals {
  std::optional<Duplicate> across_splits;
  std::optional<Duplicate> with_other_label;
};

bool is_compared(const Scan& scan, uint32_t sample) {
  const auto flaw = scan.flaws.find(sample);
  return flaw == scan.flaws.end() || flaw->second.first == Flaw::ignored_mask;
}

bool can_be_near(const Scan& scan, uint32_t sample) {
  const Size size = scan.images[sample].size;
  return is_compared(scan, sample) && std::min(size.width, size.height) >= kSmallestCompared;
}

bool lie_across_splits(const Scan& scan, uint32_t sample, uint32_t original) {
  return scan.is_validation(sample) != scan.is_validation(original);
}

void find_exact(const Scan& scan, std::vector<Originals>& originals) {
  std::unordered_map<uint64_t, uint32_t> first_with_content;
  for (uint32_t sample = 0; sample < scan.images.size(); ++sample) {
    if (!is_compared(scan, sample)) continue;
    const Scanned& image = scan.images[sample];
    const uint32_t first = first_with_content.try_emplace(image.content, sample).first->second;
    const Duplicate pair{sample, first, true};
    if (lie_across_splits(scan, sample, first)) originals[sample].across_splits = pair;
    if (scan.images[first].target != image.target) originals[sample].with_other_label = pair;
  }
}

// Each thread has its own copy.
struct NearFinder {
  void operator()(uint32_t sample) {
    if (!can_be_near(scan, sample)) return;
    const std::vector<uint32_t> candidates = index.near(scan.images[sample].sketch.hash);
    auto& [across_splits, with_other_label] = originals[sample];
    if (!across_splits) {
      across_splits = best_of(sample, candidates, [&](uint32_t other) {
        return lie_across_splits(scan, sample, other);
      });
    }
    // The masks of a resized copy always differ.
    if (with_other_label || scan.samples->has_masks()) return;
    with_other_label = best_of(sample, candidates, [&](uint32_t other) {
      return scan.images[other].target != scan.images[sample].target;
    });
  }

  std::optional<Duplicate> best_of(uint32_t sample, const std::vector<uint32_t>& candidates,
                                   const std::function<bool(uint32_t)>& matters) {
    std::optional<uint32_t> best;
    double highest = kLeastSketchCorrelation;
    for (const uint32_t other : candidates) {
      if (other >= sample || !matters(other)) continue;
      const double likeness = correlation(scan.images[sample].sketch, scan.images[other].sketch);
      if (likeness <= highest) continue;
      highest = likeness;
      best = other;
    }
    if (!best || !show_same_picture(decode(sample, 0), decode(*best, 1))) return std::nullopt;
    return Duplicate{sample, *best};
  }

  ImageView decode(uint32_t sample, int slot) {
    scan.samples->read(sample, records[slot]);
    return detail::decode_record(decoders[slot], records[slot], at_least(kVerifiedSide));
  }

  const Scan& scan;
  const HashIndex& index;
  std::vector<Originals>& originals;
  std::array<ImageDecoder, 2> decoders{ImageDecoder(scan.decoding), ImageDecoder(scan.decoding)};
  std::array<Record, 2> records;
};

}  // namespace

Duplicates find_duplicates(const Scan& scan) {
  std::vector<Originals> originals(scan.images.size());
  find_exact(scan, originals);
  HashIndex index;
  for (uint32_t sample = 0; sample < scan.images.size(); ++sample) {
    if (can_be_near(scan, sample)) index.add(scan.images[sample].sketch.hash, sample);
  }
  scan.in_parallel(originals.size(), NearFinder{scan, index, originals});

  Duplicates found;
  for (const auto& [across_splits, with_other_label] : originals) {
    if (across_splits) found.across_splits.push_back(*across_splits);
    if (with_other_label) found.with_other_labels.push_back(*with_other_label);
  }
  return found;
}

}  // namespace ferry::check
