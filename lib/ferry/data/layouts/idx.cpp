#include <ferry/data/layouts/idx.h>

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <map>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/pixel_items.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

constexpr uint64_t kMaxBytes = uint64_t{2} << 30;
constexpr uint32_t kMaxSide = 16384;
constexpr uint8_t kUnsignedByte = 0x08;
// No deflate stream expands further.
constexpr uint64_t kMaxInflation = 1032;
constexpr const char* kFetchAgain = "the file is damaged or incomplete: download it again";

// A file's bytes, inflated if they are gzipped.
class Input {
 public:
  explicit Input(std::span<const uint8_t> bytes)
      : rest_(bytes), gzipped_(as_text(bytes).starts_with("\x1F\x8B")) {
    stream_.next_in = bytes.data();
    stream_.avail_in = bytes.size();
    if (gzipped_ && inflateInit2(&stream_, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Input() { inflateEnd(&stream_); }
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  uint64_t most_left() const { return rest_.size() * (gzipped_ ? kMaxInflation : 1); }

  bool fill(std::span<uint8_t> out) {
    if (!gzipped_) {
      if (rest_.size() < out.size()) return false;
      std::ranges::copy(rest_.first(out.size()), out.begin());
      rest_ = rest_.subspan(out.size());
      return true;
    }
    stream_.next_out = out.data();
    stream_.avail_out = out.size();
    while (stream_.avail_out > 0 && status_ == Z_OK) {
      status_ = inflate(&stream_, Z_NO_FLUSH);
      // Parallel compressors write several members.
      const bool more = as_text({stream_.next_in, stream_.avail_in}).starts_with("\x1F\x8B");
      if (status_ == Z_STREAM_END && more) status_ = inflateReset(&stream_);
    }
    return stream_.avail_out == 0;
  }

  // With gzip, this also checks the checksum.
  bool ends_soundly() {
    std::array<uint8_t, 1> extra{};
    return !fill(extra) && (!gzipped_ || status_ == Z_STREAM_END);
  }

 private:
  std::span<const uint8_t> rest_;
  bool gzipped_;
  z_stream stream_{};
  int status_ = Z_OK;
};

struct IdxName {
  // What tells datasets in one folder apart, as in "emnist-digits-".
  std::string family;
  SplitRole role = SplitRole::none;
  bool labels = false;
};

std::optional<IdxName> parse_name(std::string_view name) {
  std::string lower = ascii_lower(name);
  if (lower.ends_with(".gz")) lower.resize(lower.size() - 3);
  std::ranges::replace_if(lower, [](char letter) { return letter == '.' || letter == '_'; }, '-');
  if (!lower.ends_with("-ubyte")) return std::nullopt;
  for (const std::string split : {"train", "t10k", "test", "val"}) {
    for (const bool labels : {false, true}) {
      const size_t at = lower.rfind(split + (labels ? "-labels-idx" : "-images-idx"));
      if (at == lower.npos) continue;
      return IdxName{lower.substr(0, at), role_of(split), labels};
    }
  }
  return std::nullopt;
}

// By role, then images and labels.
using Family = std::map<SplitRole, std::array<std::optional<uint32_t>, 2>>;

std::map<std::string, Family> find_families(const FileList& files, std::string_view only) {
  const std::optional<IdxName> wanted = parse_name(only);
  std::map<std::string, Family> families;
  for (uint32_t file = 0; file < files.size(); ++file) {
    if (files.is_image(file)) continue;
    const std::optional<IdxName> name = parse_name(files.name(file));
    if (!name || (wanted && wanted->family != name->family)) continue;
    std::string_view folder = files.folder(file);
    // Some unpackers put each file into a folder of its own name.
    if (parse_name(name_of(folder))) folder = parent_of(folder);
    auto& slot = families[join_path(folder, name->family)][name->role][name->labels];
    // Where a file is there both packed and not, the latter sorts first.
    if (!slot) slot = file;
  }
  std::erase_if(families, [](auto& entry) { return !entry.second.contains(SplitRole::train); });
  return families;
}

PixelBlock to_block(IdxArray images, IdxArray labels, const std::string& images_file,
                    const std::string& labels_file) {
  const std::vector<uint32_t>& shape = images.dimensions;
  const uint32_t channels = shape.size() == 4 ? shape[3] : 1;
  if (shape.size() < 3 || (channels != 1 && channels != 3) || labels.dimensions.size() != 1) {
    throw InputError(
        fmt::format("{} and {} are not images and their labels", images_file, labels_file),
        "images are count x height x width, with 1 or 3 channels; labels are a byte each");
  }
  if (shape[0] != labels.dimensions[0]) {
    throw InputError(
        fmt::format("{} has {} images, but {} has {} labels", images_file, human_count(shape[0]),
                    labels_file, human_count(labels.dimensions[0])),
        "the two files must come from the same dataset and split");
  }
  return {images_file,
          {static_cast<int>(shape[1]), static_cast<int>(shape[2]), static_cast<int>(channels)},
          std::move(images.values),
          std::move(labels.values)};
}

}  // namespace

IdxArray parse_idx(std::span<const uint8_t> bytes, const std::string& file) {
  Input input(bytes);
  std::array<uint8_t, 4> word{};
  if (!input.fill(word) || word[0] != 0 || word[1] != 0 || word[3] < 1 || word[3] > 4) {
    throw InputError(file + " is not an IDX file of one to four dimensions", kFetchAgain);
  }
  if (word[2] != kUnsignedByte) {
    throw InputError(fmt::format("{} holds IDX values of type {:#04x}", file, word[2]),
                     "convert them to unsigned bytes (type 0x08)");
  }
  IdxArray array;
  array.dimensions.resize(word[3]);
  uint64_t size = 1;
  for (uint32_t& dimension : array.dimensions) {
    if (!input.fill(word)) throw InputError(file + " ends inside its header", kFetchAgain);
    for (const uint8_t byte : word) dimension = dimension << 8 | byte;
    if (dimension == 0)
      throw InputError(file + " is empty: one of its dimensions is 0", kFetchAgain);
    size *= dimension;
    if (size > kMaxBytes || (&dimension != array.dimensions.data() && dimension > kMaxSide)) {
      throw InputError(
          fmt::format("{} claims more than the limit of {} in all, or {} pixels a side", file,
                      human_bytes(kMaxBytes), human_count(kMaxSide)),
          "if the file is sound, store its images as files in class folders");
    }
  }
  if (size <= input.most_left()) array.values.resize(size);
  if (array.values.empty() || !input.fill(array.values) || !input.ends_soundly()) {
    throw InputError(fmt::format("{} does not hold the {} values that its header claims", file,
                                 human_count(size)),
                     kFetchAgain);
  }
  return array;
}

bool is_idx_name(std::string_view name) { return parse_name(name).has_value(); }

std::optional<Layout> read_idx_files(const Origin& origin, std::string_view only) {
  const std::map<std::string, Family> families = find_families(*origin.files, only);
  if (families.empty()) return std::nullopt;
  if (families.size() > 1) {
    throw InputError(
        fmt::format("{} holds several IDX datasets, such as {}* and {}*", origin.root.string(),
                    families.begin()->first, families.rbegin()->first),
        "set data.root to the training images file of one of them");
  }
  std::vector<uint32_t> files;
  for (const auto& [role, pair] : families.begin()->second) {
    if (files.size() == 4) break;
    if (!pair[0] || !pair[1]) {
      throw InputError(
          fmt::format("{} has no {} file beside it",
                      origin.items->name(pair[0] ? *pair[0] : *pair[1]),
                      pair[0] ? "labels" : "images"),
          "they come in pairs, such as train-images-idx3-ubyte and train-labels-idx1-ubyte");
    }
    files.insert(files.end(), {*pair[0], *pair[1]});
  }

  Layout layout{.kind = "IDX files"};
  const std::vector<std::vector<uint8_t>> contents = read_whole_files(origin, files, layout);
  std::array<std::vector<PixelBlock>, 2> splits;
  for (size_t at = 0; at < files.size(); at += 2) {
    const std::string images = origin.items->name(files[at]);
    const std::string labels = origin.items->name(files[at + 1]);
    splits[at / 2].push_back(to_block(parse_idx(contents[at], images),
                                      parse_idx(contents[at + 1], labels), images, labels));
  }
  if (files.size() > 2) layout.val_origin = origin.files->name(files[2]);
  add_pixel_blocks(std::move(splits[0]), std::move(splits[1]), layout);
  return layout;
}

Reading read_idx(const Origin& origin, const SourceOptions& /*options*/) {
  return {read_idx_files(origin, {}), "there is no file such as train-images-idx3-ubyte"};
}

}  // namespace ferry::detail
