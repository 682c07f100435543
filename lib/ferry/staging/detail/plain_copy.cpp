#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/base/parallel.h>
#include <ferry/base/random.h>
#include <ferry/base/stop.h>
#include <ferry/base/stopwatch.h>
#include <ferry/base/text.h>
#include <ferry/staging/detail/archive_reader.h>
#include <ferry/staging/detail/mirror.h>
#include <ferry/staging/names.h>
#include <ferry/staging/origin.h>
#include <ferry/staging/root.h>
#include <ferry/staging/stage.h>

namespace ferry::detail {
namespace fs = std::filesystem;
namespace {

// More than staging uses, since these also wait for the local disk.
constexpr int kCopiers = 24;
constexpr uint64_t kPieceBytes = 4 << 20;

struct Tally {
  std::atomic<int64_t> current{0};
  std::atomic<int64_t> copied{0};
  std::atomic<uint64_t> bytes{0};
  std::atomic<int64_t> no_room{0};
  std::atomic<int64_t> unreadable{0};
  Stopwatch clock;

  void report(int64_t litter) const {
    log::status("");
    log::info(fmt::format(
        "{} files copied ({}) and {} already current, in {}{}", human_count(copied),
        human_bytes(bytes), human_count(current), human_duration(clock.seconds()),
        litter > 0 ? fmt::format("; {} system files and folders left out", human_count(litter))
                   : ""));
    if (no_room > 0) {
      log::warn(fmt::format(
          "{} files did not fit, and are symlinks to the slow originals; to copy them too, {}",
          human_count(no_room), kMakeRoomHint));
    }
    if (unreadable > 0)
      log::warn(human_count(unreadable) +
                " files could not be read, and are symlinks to the originals");
  }
};

void copy_file(const Drive& drive, const std::string& path, Mirror& mirror, Tally& tally,
               std::vector<uint8_t>& buffer) {
  if (mirror.may_be_current(path) && mirror.is_current(path, drive.state(path).stamp)) {
    ++tally.current;
    return;
  }
  const OpenFile file = drive.open(path);
  uint64_t offset = 0;
  const bool fitted = mirror.put(path, file.state.stamp, file.state.size, [&] {
    throw_if_stopped();
    buffer.resize(std::min(kPieceBytes, file.state.size - offset));
    buffer.resize(drive.read_at(file, offset, buffer));
    posix_fadvise(file.descriptor.get(), 0, offset += buffer.size(), POSIX_FADV_DONTNEED);
    return as_text(buffer);
  });
  if (!fitted) mirror.link(path, file.path);
  ++(fitted ? tally.copied : tally.no_room);
  tally.bytes += fitted ? offset : 0;
}

void copy_files(const Drive& drive, const Listing& listing, Mirror& mirror) {
  const FileList& files = listing.files;
  mirror.match_tree(files);
  std::vector<uint32_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  KeyedRandom{0}.shuffle(std::span(order));

  Tally tally;
  const auto copy = [&, buffer = std::vector<uint8_t>()](size_t at) mutable {
    throw_if_stopped();
    const std::string path = files.path(order[at]);
    try {
      copy_file(drive, path, mirror, tally, buffer);
    } catch (const InputError& error) {
      if (++tally.unreadable <= 10) log::warn(error.what());
      mirror.link(path, drive.root() / path);
    }
  };
  visit_in_parallel(order.size(), kCopiers, copy, [&](size_t) {
    log::status(fmt::format("staging: {} of {} files, {} copied",
                            human_count(tally.current + tally.copied), human_count(order.size()),
                            human_bytes(tally.bytes)));
  });
  log::status("");
  mirror.finish();
  tally.report(listing.litter);
}

// An archive is one file: when it changes, all of it is unpacked again. The list of its paths is
// kept as one more file of the mirror, so that an unchanged archive need not be read at all.
class Unpacker {
 public:
  Unpacker(const fs::path& archive, const std::string& encoding)
      : archive_(archive),
        encoding_(encoding),
        mirror_(archive, "archive"),
        stamp_(Drive(archive.parent_path()).state(archive.filename().native()).stamp) {
    if (encoding != "auto") stamp_ = hash_bytes(encoding, stamp_) | 1;
  }

  fs::path run() {
    try {
      if (!all_current()) unpack();
    } catch (...) {
      // The next call would start from the beginning, so a part is of no use.
      mirror_.discard();
      throw;
    }
    mirror_.finish();
    tally_.report(litter_);
    // Most archives wrap their content in one folder, which is what a framework wants to be given.
    const fs::path top = mirror_.top() / kContent;
    std::error_code ignored;
    const std::vector<fs::directory_entry> inside(fs::directory_iterator(top, ignored), {});
    return inside.size() == 1 && inside[0].is_directory() ? inside[0].path() : top;
  }

 private:
  static constexpr const char* kContent = "unpacked";
  static constexpr const char* kPaths = "paths";

  bool all_current() {
    if (!mirror_.is_current(kPaths, stamp_)) return false;
    const std::string paths = read_file(mirror_.top() / kPaths);
    for (const std::string_view path : split(paths, '\0')) {
      if (!path.empty() && !mirror_.is_current(path, stamp_)) return false;
    }
    tally_.current = std::ranges::count(paths, '\0');
    return true;
  }

  void put(const std::string& path, uint64_t size, const Mirror::Pieces& pieces) {
    if (!mirror_.put(path, stamp_, size, pieces)) {
      throw Error(fmt::format("{} does not fit into the cache", archive_.string()), kMakeRoomHint);
    }
  }

  void put_text(const std::string& path, std::string_view text) {
    put(path, text.size(), [&] { return std::exchange(text, {}); });
  }

  void unpack() {
    mirror_.match_tree({});
    if (!unpack_entries()) {
      // Only all the names together show their encoding.
      FileList::Builder names;
      ArchiveReader reader(archive_);
      while (const std::optional<ArchiveReader::Entry> entry = reader.next()) {
        names.add(entry->path);
      }
      decode_.emplace(std::move(names).finish(), archive_, encoding_);
      mirror_.match_tree({});
      tally_.copied = tally_.bytes = litter_ = 0;
      unpack_entries();
    }
  }

  // Returns false at the first name that needs a decoder, if there is none yet.
  bool unpack_entries() {
    ArchiveReader reader(archive_);
    std::string paths;
    std::vector<ArchiveReader::Entry> links;
    while (std::optional<ArchiveReader::Entry> entry = reader.next()) {
      if (!decode_ && !is_utf8(entry->path)) return false;
      if (decode_) entry->path = (*decode_)(entry->path);
      if (decode_ && entry->link) entry->link = (*decode_)(*entry->link);
      const std::string path = join_path(kContent, entry->path);
      if (is_litter_path(entry->path, true)) {
        ++litter_;
      } else if (entry->link) {
        links.push_back(std::move(*entry));
      } else {
        put(path, entry->size, [&] { return reader.read(); });
        paths.append(path).push_back('\0');
        tally_.bytes += entry->size;
        if (++tally_.copied % 256 == 0)
          log::status(fmt::format("unpacking: {:.0f}%", 100 * reader.progress()));
      }
    }
    // As copies, so that no later entry can be led out of the folder through one.
    for (const ArchiveReader::Entry& link : links) {
      const fs::path target = mirror_.top() / kContent / *link.link;
      if (!fs::is_regular_file(target)) {
        log::warn(
            fmt::format("the link {} leads to no file in the archive, and is left out", link.path));
        continue;
      }
      put_text(join_path(kContent, link.path), read_file(target, kMaxFileBytes));
      paths.append(join_path(kContent, link.path)).push_back('\0');
    }
    put_text(kPaths, paths);
    return true;
  }

  fs::path archive_;
  std::string encoding_;
  std::optional<NameDecoder> decode_;
  Mirror mirror_;
  uint64_t stamp_;
  Tally tally_;
  int64_t litter_ = 0;
};

}  // namespace
}  // namespace ferry::detail

std::filesystem::path ferry::stage(const std::string& path, bool always,
                                   const std::string& encoding) {
  using namespace detail;
  if (encoding != "auto" && !is_encoding(encoding)) {
    throw InputError("`" + encoding + "` is not an encoding", "`iconv --list` shows the names");
  }
  const Root root = find_root(path);
  const std::string name = root.path.filename();
  if (!root.is_folder && is_archive_name(name)) return Unpacker(root.path, encoding).run();

  const Drive drive(root.is_folder ? root.path : root.path.parent_path());
  Listing listing;
  if (root.is_folder) {
    listing = scan(drive, {.keep_hidden = true});
  } else {
    FileList::Builder one;
    one.add(name);
    listing.files = std::move(one).finish();
  }
  const Speed speed = judge_listing(root.path, listing);
  if (!speed.slow && !always && !root.download) {
    log::info(fmt::format("nothing to copy: it is on {}, which is fast", speed.where));
    return root.path;
  }
  if (is_within(Machine().resolve(CacheStore::on_disk().folder()), Machine().resolve(root.path))) {
    throw InputError(root.path.string() + " holds the cache itself",
                     "give the dataset's own folder");
  }
  log::info(
      fmt::format("staging {} files from {}", human_count(listing.files.size()), speed.where));
  Mirror mirror(root.path, Machine().resolve(drive.root()).filename());
  copy_files(drive, listing, mirror);
  return root.is_folder ? mirror.top() : mirror.top() / name;
}
