#include <ferry/loader/host/transfer.h>

#include <algorithm>
#include <span>

#include <ferry/loader/host/detail/ring.h>

namespace ferry::detail {
namespace {

// About what a batch of 256 ordinary photos needs.
constexpr size_t kBytesOfRound = 128 << 20;

uint8_t* take(uint8_t*& next, size_t bytes) { return std::exchange(next, next + aligned(bytes)); }

bool is_of_pixels(const Page& page) {
  return page.use == Page::Use::crops || page.use == Page::Use::images;
}

// A JPEG of the batch, and the places in the cache that it was given.
struct Decoding {
  int row;
  const DeviceJpeg* jpeg;
  uint8_t* kept_file = nullptr;
  uint8_t* kept_result = nullptr;

  size_t scratch_for_file() const { return kept_file == nullptr ? jpeg->upload_bytes : 0; }
  size_t scratch_for_pixels() const {
    return aligned(jpeg->job.plane_bytes()) +
           (jpeg->resizes ? aligned(jpeg->job.pixel_bytes()) : 0);
  }
};

class TransferPlanner {
 public:
  TransferPlanner(HostBatch& batch, DeviceMemory& memory) : batch_(batch), memory_(memory) {}

  Transfer plan(Ring& ring) {
    staging_ = memory_.staging(keep_pages() + keep_jpegs());
    upload_pages();
    if (decodings_.empty()) return std::move(transfer_);

    const size_t list_bytes = decodings_.size() * sizeof(jpeg::ListedJob);
    auto* jobs =
        reinterpret_cast<jpeg::ListedJob*>(ring.reserve(batch_, list_bytes, Page::Use::files));
    auto* on_device = reinterpret_cast<jpeg::ListedJob*>(take(staging_, list_bytes));
    transfer_.uploads.push_back({on_device, jobs, list_bytes});
    size_t scratch_bytes = 0;
    const std::vector<std::span<Decoding>> rounds = split_into_rounds(scratch_bytes);
    uint8_t* const scratch = memory_.scratch(scratch_bytes);
    for (const std::span<Decoding> round : rounds) {
      const size_t first = round.data() - decodings_.data();
      add_round(round, scratch, jobs + first).jobs.jobs = on_device + first;
    }
    return std::move(transfer_);
  }

 private:
  // These two return the bytes of what the cache did not take.
  size_t keep_pages() {
    size_t staged = 0;
    for (const Page& page : batch_.pages) {
      kept_pages_.push_back(page.use == Page::Use::images ? memory_.keep(page.used) : nullptr);
      if (is_of_pixels(page) && kept_pages_.back() == nullptr) staged += aligned(page.used);
    }
    return staged;
  }

  size_t keep_jpegs() {
    for (int row = 0; row < batch_.size; ++row) {
      if (batch_.jpegs[row]) decodings_.push_back({row, &*batch_.jpegs[row]});
    }
    // In this order, the files of a page are uploaded together.
    std::ranges::sort(decodings_, {}, [](const Decoding& each) { return each.jpeg->job.file; });
    size_t staged = aligned(decodings_.size() * sizeof(jpeg::ListedJob));
    for (Decoding& decoding : decodings_) {
      const DeviceJpeg& jpeg = *decoding.jpeg;
      if (jpeg.tier == Tier::gpu_file) decoding.kept_file = memory_.keep(jpeg.upload_bytes);
      if (jpeg.tier == Tier::gpu) decoding.kept_result = memory_.keep(jpeg.result_bytes());
      if (decoding.kept_result == nullptr) staged += aligned(jpeg.result_bytes());
    }
    return staged;
  }

  void upload_pages() {
    std::vector<uint8_t*> addresses = kept_pages_;
    for (size_t i = 0; i < addresses.size(); ++i) {
      const Page& page = batch_.pages[i];
      if (!is_of_pixels(page)) continue;
      if (addresses[i] == nullptr) addresses[i] = take(staging_, page.used);
      transfer_.uploads.push_back({addresses[i], page.data, page.used});
    }
    for (int row = 0; row < batch_.size; ++row) {
      const Placement& place = batch_.placements[row];
      if (place.page < 0) continue;
      batch_.plans[row].pixels = addresses[place.page] + place.crop_offset;
      if (kept_pages_[place.page] == nullptr) continue;
      note_kept(row, {Tier::gpu, place.size,
                      CachedSample::unowned(addresses[place.page] + place.image_offset)});
    }
  }

  void note_kept(int row, CachedSample entry) {
    transfer_.kept.emplace_back(batch_.samples[row], std::move(entry));
  }

  std::vector<std::span<Decoding>> split_into_rounds(size_t& largest_bytes) {
    std::vector<std::span<Decoding>> rounds;
    size_t bytes = 0;
    for (Decoding& decoding : decodings_) {
      const size_t needed = decoding.scratch_for_file() + decoding.scratch_for_pixels();
      if (rounds.empty() || bytes + needed > kBytesOfRound) {
        rounds.emplace_back(&decoding, 0);
        bytes = 0;
      }
      rounds.back() = {rounds.back().data(), rounds.back().size() + 1};
      bytes += needed;
      largest_bytes = std::max(largest_bytes, bytes);
    }
    return rounds;
  }

  Transfer::Round& add_round(std::span<Decoding> decodings, uint8_t* scratch,
                             jpeg::ListedJob* jobs) {
    Transfer::Round& round = transfer_.rounds.emplace_back();
    jpeg::JobList& list = round.jobs;
    for (const Decoding& decoding : decodings) {
      jpeg::ListedJob& job = jobs[list.count++] = decoding.jpeg->job;
      if (decoding.jpeg->upload_bytes > 0) job.file = upload_file(decoding, scratch, round);
      job.groups_before = std::exchange(list.groups, list.groups + job.groups());
      job.tiles_before = std::exchange(list.tiles, list.tiles + job.tiles());
    }
    for (const Decoding& decoding : decodings) {
      jpeg::ListedJob& job = *jobs++;
      job.planes = take(scratch, job.plane_bytes());
      job.pixels = place_result(decoding);
      if (!decoding.jpeg->resizes) continue;
      job.resized = std::exchange(job.pixels, take(scratch, job.pixel_bytes()));
      list.resized_width = decoding.jpeg->size.width;
      list.resized_height = decoding.jpeg->size.height;
    }
    return round;
  }

  const jpeg::Packed* upload_file(const Decoding& decoding, uint8_t*& scratch,
                                  Transfer::Round& round) {
    const DeviceJpeg& jpeg = *decoding.jpeg;
    const auto* source = reinterpret_cast<const uint8_t*>(jpeg.job.file);
    uint8_t* file = decoding.kept_file;
    if (file != nullptr) {
      CachedSample entry = CachedSample::of_file(Tier::gpu_file, *jpeg.job.file);
      entry.bytes = CachedSample::unowned(file);
      note_kept(decoding.row, std::move(entry));
      transfer_.uploads.push_back({file, source, jpeg.upload_bytes});
      return reinterpret_cast<const jpeg::Packed*>(file);
    }
    file = take(scratch, jpeg.upload_bytes);
    // Files that follow each other in a page become one copy.
    const auto starts_page = [&](const Page& page) { return page.data == source; };
    if (round.uploads.empty() || source != end_of_last_file_ ||
        std::ranges::any_of(batch_.pages, starts_page)) {
      round.uploads.push_back({file, source, 0});
    }
    round.uploads.back().bytes += jpeg.upload_bytes;
    end_of_last_file_ = source + jpeg.upload_bytes;
    return reinterpret_cast<const jpeg::Packed*>(file);
  }

  uint8_t* place_result(const Decoding& decoding) {
    const DeviceJpeg& jpeg = *decoding.jpeg;
    uint8_t* result = decoding.kept_result;
    if (result == nullptr) {
      result = take(staging_, jpeg.result_bytes());
    } else {
      note_kept(decoding.row, {Tier::gpu, jpeg.size, CachedSample::unowned(result)});
    }
    if (jpeg.returned != nullptr) {
      transfer_.downloads.push_back({jpeg.returned, result, jpeg.result_bytes()});
      transfer_.returned.push_back(
          {batch_.samples[decoding.row], jpeg.tier,
           ImageView::packed(jpeg.returned, jpeg.size, jpeg.job.channels)});
    }
    batch_.plans[decoding.row].pixels = result + jpeg.crop_offset;
    return result;
  }

  HostBatch& batch_;
  DeviceMemory& memory_;
  Transfer transfer_;
  std::vector<uint8_t*> kept_pages_;
  std::vector<Decoding> decodings_;
  uint8_t* staging_ = nullptr;
  const uint8_t* end_of_last_file_ = nullptr;
};

}  // namespace

Transfer plan_transfer(HostBatch& batch, Ring& ring, DeviceMemory& memory) {
  return TransferPlanner(batch, memory).plan(ring);
}

}  // namespace ferry::detail
