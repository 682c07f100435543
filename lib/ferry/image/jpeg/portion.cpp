#include <ferry/image/jpeg/portion.h>

#include <algorithm>
#include <cstring>

#include <ferry/image/detail/orientation.h>
#include <ferry/image/resize.h>

namespace ferry::jpeg {
namespace {

// libjpeg upsamples narrower images in another way.
constexpr int kNarrowest = 8;
// This bounds the memory of one job, and keeps its offsets within 32 bits.
constexpr int64_t kMostPixels = 1 << 24;

struct Span {
  int first;
  int count;
};

// Returns the cells of `cell` pixels that hold some pixels of an axis, and `margin` on each side.
Span cells_under(int first, int count, int margin, int length, int cell) {
  const int begin = std::max(0, first - margin) / cell;
  return {begin, divide_up(std::min(length, first + count + margin), cell) - begin};
}

}  // namespace

bool can_decode(const Frame& frame, int reduction) {
  const Size size = reduced_size({frame.width, frame.height}, reduction);
  return reduction <= kBlockSide && size.width >= kNarrowest && size.area() <= kMostPixels;
}

Job make_job(const Frame& frame, const Portion& portion, int channels) {
  const Size size = reduced_size({frame.width, frame.height}, portion.reduction);
  const detail::Orientation orientation(frame.orientation);
  const Rect stored = orientation.stored(portion.region, size);
  const int side = kBlockSide / portion.reduction;
  // Where it can, libjpeg reduces chroma less than luma instead of upsampling it afterwards.
  const int chroma_side = frame.luma_down == 2 && side < kBlockSide ? 2 * side : side;
  const Point shift{frame.luma_across * side / chroma_side - 1,
                    frame.luma_down * side / chroma_side - 1};
  const Size run{frame.mcus_per_run() * frame.luma_across * side, frame.luma_down * side};
  const Span across = cells_under(stored.x, stored.width, shift.x, size.width, run.width);
  const Span down = cells_under(stored.y, stored.height, shift.y, size.height, run.height);
  const Point corner{across.first * run.width, down.first * run.height};

  const auto luma_of = [&](int x, int y) {
    const Rect pixel = orientation.stored({portion.region.x + x, portion.region.y + y, 1, 1}, size);
    return Point{pixel.x - corner.x, pixel.y - corner.y};
  };
  const Point origin = luma_of(0, 0);
  const auto step_to = [&](Point next) { return Point{next.x - origin.x, next.y - origin.y}; };
  const Size luma{across.count * run.width, down.count * run.height};
  const auto luma_bytes = static_cast<uint32_t>(luma.area());
  const uint32_t chroma_bytes = luma_bytes >> (shift.x + shift.y);
  return {.width = portion.region.width,
          .height = portion.region.height,
          .channels = channels,
          .components = frame.components,
          .first_run = {across.first, down.first},
          .runs = {across.count, down.count},
          .luma = {0, luma.width, side},
          .blue = {luma_bytes, luma.width >> shift.x, chroma_side},
          .red = {luma_bytes + chroma_bytes, luma.width >> shift.x, chroma_side},
          .origin = origin,
          .right = step_to(luma_of(1, 0)),
          .down = step_to(luma_of(0, 1)),
          .chroma_shift = shift,
          .last_chroma = {(size.width - 1 - corner.x) >> shift.x,
                          (size.height - 1 - corner.y) >> shift.y}};
}

Excerpt::Excerpt(const Packed& whole, const Job& job) : Excerpt(whole) {
  const int per_row = whole.frame.runs_per_row();
  header_.first_run = job.first_run.y * per_row + job.first_run.x;
  header_.run_count = (job.runs.y - 1) * per_row + job.runs.x;
  header_.first_word = whole.runs()[header_.first_run].bit / 32;
  const uint32_t next = header_.first_run + header_.run_count;
  const uint32_t end =
      next < whole.run_count ? whole.runs()[next].bit / 32 + kSpareWords : whole.word_count;
  header_.word_count = end - header_.first_word;
}

void Excerpt::copy_to(uint8_t* target) const {
  const auto append = [&](const auto* first, size_t count) {
    std::memcpy(target, first, count * sizeof(*first));
    target += count * sizeof(*first);
  };
  append(&header_, 1);
  append(whole_.runs() + header_.first_run, header_.run_count);
  append(whole_.words() + header_.first_word, header_.word_count);
}

void run(const Job& job) {
  // The compiler cannot tell that writing pixels leaves the caller's job as it is.
  const Job own = job;
  Tables tables;
  tables.fill(*own.file, 0, 1);
  Pair pairs[kCoefficients / 2] = {};
  for (int number = 0; number < own.run_count(); ++number)
    decode_run<1>(own, tables, number, pairs);
  for (int y = 0; y < own.height; ++y) {
    for (int x = 0; x < own.width; ++x) make_pixel(own, x, y);
  }
}

}  // namespace ferry::jpeg
