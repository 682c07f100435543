#include <ferry/check/detail/likeness.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include <ferry/image/resize.h>

namespace ferry::check {
namespace {

constexpr int kFrequencies = 8;
constexpr int kComparedSide = 64;
// Copies share their edges, and no small patch of them differs by more than these many levels.
// Colour gets the wider limit, because JPEG and WebP keep it far less exactly than brightness.
constexpr double kLeastEdgeCorrelation = 0.9;
constexpr int kPatchSide = 4;
constexpr int kLargestGreyDifference = 8;
constexpr int kLargestColourDifference = 25;

template <class Value>
double pearson(std::span<const Value> first, std::span<const Value> second) {
  int64_t sum_first = 0;
  int64_t sum_second = 0;
  int64_t squares_first = 0;
  int64_t squares_second = 0;
  int64_t products = 0;
  for (size_t at = 0; at < first.size(); ++at) {
    sum_first += first[at];
    sum_second += second[at];
    squares_first += first[at] * first[at];
    squares_second += second[at] * second[at];
    products += first[at] * second[at];
  }
  const auto centred = [&](int64_t product, int64_t a, int64_t b) {
    return static_cast<double>(product * std::ssize(first) - a * b);
  };
  const double spread = centred(squares_first, sum_first, sum_first) *
                        centred(squares_second, sum_second, sum_second);
  return spread > 0 ? centred(products, sum_first, sum_second) / std::sqrt(spread) : 0;
}

// A discrete cosine transform without its first row and column, which say little.
uint64_t frequency_signs(const Sketch& sketch) {
  constexpr int kSide = Sketch::kSide;
  static const auto waves = [] {
    std::array<std::array<float, kSide>, kFrequencies> table{};
    for (int wave = 0; wave < kFrequencies; ++wave) {
      for (int at = 0; at < kSide; ++at)
        table[wave][at] = std::cos(std::numbers::pi * (at + 0.5) * (wave + 1) / kSide);
    }
    return table;
  }();
  uint64_t hash = 0;
  for (const auto& down : waves) {
    std::array<float, kSide> columns{};
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) columns[x] += down[y] * sketch.grey[y * kSide + x];
    }
    for (const auto& across : waves) {
      float sum = 0;
      for (int x = 0; x < kSide; ++x) sum += across[x] * columns[x];
      hash = hash << 1 | (sum > 0 ? 1 : 0);
    }
  }
  return hash;
}

Image squared(ImageView image, int side) {
  Image square;
  const Size size{side, side};
  resample(image, stretch(image.size, size), size, square.reshape(size, image.channels));
  return square;
}

std::vector<int> edges_of(ImageView image) {
  std::vector<int> edges;
  edges.reserve(2 * image.packed_bytes());
  for (int y = 1; y < image.size.height; ++y) {
    for (size_t at = image.channels; at < image.row_bytes(); ++at) {
      edges.push_back(image.row(y)[at] - image.row(y)[at - image.channels]);
      edges.push_back(image.row(y)[at] - image.row(y - 1)[at]);
    }
  }
  return edges;
}

// Two frames of a fixed camera share their edges, and differ where something has moved.
int largest_patch_difference(ImageView first, ImageView second) {
  Image difference;
  uint8_t* levels = difference.reshape(first.size, first.channels);
  for (size_t at = 0; at < first.packed_bytes(); ++at) {
    levels[at] = std::abs(first.pixels[at] - second.pixels[at]);
  }
  Image reduced;
  const ImageView patches = reduce(difference.view(), kPatchSide, reduced);
  return std::ranges::max(std::span(patches.pixels, patches.packed_bytes()));
}

}  // namespace

Sketch sketch_of(ImageView image) {
  Sketch sketch;
  Image grey;
  convert_channels(squared(image, Sketch::kSide).view(), 1, grey).copy_to(sketch.grey.data());
  sketch.hash = frequency_signs(sketch);
  return sketch;
}

double correlation(const Sketch& first, const Sketch& second) {
  return pearson<uint8_t>(first.grey, second.grey);
}

bool show_same_picture(ImageView first, ImageView second) {
  // At half the smaller one's size, it no longer matters which filter resized it.
  const int shortest =
      std::min({first.size.width, first.size.height, second.size.width, second.size.height});
  const int side = std::min(kComparedSide, shortest / 2);
  const Image one = squared(first, side);
  const Image other = squared(second, side);
  std::array<Image, 2> memory;
  const ImageView grey = convert_channels(one.view(), 1, memory[0]);
  const ImageView other_grey = convert_channels(other.view(), 1, memory[1]);
  return largest_patch_difference(one.view(), other.view()) <= kLargestColourDifference &&
         largest_patch_difference(grey, other_grey) <= kLargestGreyDifference &&
         pearson<int>(edges_of(grey), edges_of(other_grey)) >= kLeastEdgeCorrelation;
}

}  // namespace ferry::check
