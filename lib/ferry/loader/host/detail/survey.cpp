#include <ferry/loader/host/detail/survey.h>

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include <ferry/base/error.h>
#include <ferry/base/parallel.h>
#include <ferry/base/stop.h>

namespace ferry::detail {
namespace {

// Several at once, since a read on a Windows drive is mostly waiting.
constexpr size_t kReaders = 8;

}  // namespace

void visit_samples(const Dataset& dataset, size_t count, const std::function<void(size_t)>& visit) {
  count = std::min(count, dataset.size());
  std::vector<std::string> problems(count);
  visit_in_parallel(count, kReaders, [&](size_t i) {
    throw_if_stopped();
    const size_t index = i * dataset.size() / count;
    try {
      visit(index);
    } catch (const InputError& error) {
      problems[i] = fmt::format("{}: {}", dataset.name(index), error.what());
    }
  });
  if (count > 0 && std::ranges::none_of(problems, &std::string::empty)) {
    throw InputError(
        fmt::format("none of the {} images tried can be read, such as {}", count, problems[0]),
        "Ferry reads JPEG, PNG, BMP, TIFF, WebP, HEIC, AVIF, GIF and PNM; convert other formats "
        "first");
  }
}

Survey::Survey(const Dataset& dataset, size_t count) {
  std::mutex mutex;
  visit_samples(dataset, count, [&](size_t index) {
    Record record;
    dataset.read(index, record);
    const auto& raw = record.raw;
    // The second or fourth channel of raw pixels is alpha, which is dropped.
    const auto bands_of = [](int count) { return count == 2 || count == 4 ? count - 1 : count; };
    ImageFacts facts = raw ? ImageFacts{{raw->width, raw->height}, bands_of(raw->channels)}
                           : examine_image(record.bytes);
    const std::lock_guard lock(mutex);
    sizes.push_back(facts.size);
    colour |= facts.bands >= 3;
    is_deep |= facts.is_deep;
    images.push_back({std::move(facts), dataset.name(index)});
  });
  std::ranges::sort(images, {}, &Entry::name);
  std::ranges::sort(sizes, {}, [](Size size) { return std::pair(size.area(), size.width); });
}

}  // namespace ferry::detail
