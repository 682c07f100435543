#include <ferry/data/detail/scan.h>

#include <dirent.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/data/detail/names.h>
#include <ferry/platform/mounts.h>

namespace ferry::detail {
namespace fs = std::filesystem;
namespace {

struct Visit {
  std::string path;
  // The real folders from which symlinks were followed to get here.
  std::vector<fs::path> link_origins;
  bool enters_subfolders = true;
};

struct Contents {
  std::string names;
  int64_t files = 0;
  int64_t litter = 0;
  std::vector<Visit> subfolders;
  std::vector<std::string> exits;
  bool has_linked_file = false;
};

class Scanner {
 public:
  Scanner(const Drive& drive, const ScanOptions& options) : drive_(drive), options_(options) {}

  Listing run() {
    pending_.emplace_back();
    for (const std::string& folder : options_.outside) {
      std::error_code ignored;
      if (!fs::is_directory(folder, ignored)) continue;
      pending_.push_back({.path = folder, .enters_subfolders = false});
      listing_.exits.push_back(folder);
    }
    {
      std::vector<std::jthread> threads(options_.threads);
      for (std::jthread& thread : threads) thread = std::jthread([this] { work(); });
      std::unique_lock lock(mutex_);
      while (!finished_.wait_for(lock, std::chrono::milliseconds(250), [&] { return done(); })) {
        log::status(
            fmt::format("listing {}: {} files", drive_.root().string(), human_count(found_)));
      }
    }
    log::status("");
    if (failure_) std::rethrow_exception(failure_);
    listing_.files = std::move(builder_).finish();
    std::ranges::sort(listing_.exits);
    return std::move(listing_);
  }

 private:
  bool done() const { return failure_ || (pending_.empty() && busy_ == 0); }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return done() || !pending_.empty(); });
      if (done()) return;
      const Visit visit = std::move(pending_.back());
      pending_.pop_back();
      ++busy_;
      lock.unlock();
      try {
        throw_if_stopped();
        Contents contents;
        drive_.insist(drive_.root() / visit.path, [&] { return list(visit, contents); });
        lock.lock();
        take(visit, contents);
      } catch (...) {
        if (!lock) lock.lock();
        if (!failure_) failure_ = std::current_exception();
      }
      --busy_;
      if (done()) finished_.notify_all();
      if (done() || pending_.size() > 1) changed_.notify_all();
    }
  }

  void take(const Visit& visit, Contents& contents) {
    builder_.add_folder(visit.path, contents.names);
    found_ += contents.files;
    listing_.litter += contents.litter;
    std::ranges::move(contents.subfolders, std::back_inserter(pending_));
    std::ranges::move(contents.exits, std::back_inserter(listing_.exits));
  }

  bool list(const Visit& visit, Contents& contents) const {
    contents = {};
    const auto close = [](DIR* folder) {
      const int error = errno;
      closedir(folder);
      errno = error;
    };
    const std::unique_ptr<DIR, decltype(close)> folder(
        opendir((drive_.root() / visit.path).c_str()));
    while (folder) {
      errno = 0;
      const dirent* entry = readdir(folder.get());
      if (entry == nullptr) return errno == 0;
      sort_out(visit, entry->d_name, entry->d_type, contents);
    }
    return false;
  }

  void sort_out(const Visit& visit, std::string_view name, int type, Contents& contents) const {
    if (name == "." || name == "..") return;
    if (is_litter(name) || (name.starts_with('.') && !options_.keep_hidden)) {
      ++contents.litter;
      return;
    }
    const bool unsure = type == DT_LNK || type == DT_UNKNOWN;
    std::error_code ignored;
    if (type == DT_DIR || (unsure && !is_image_name(name) &&
                           fs::is_directory(drive_.root() / visit.path / name, ignored))) {
      return enter(visit, name, unsure, contents);
    }
    if (type == DT_LNK && !is_image_name(name) &&
        !fs::exists(drive_.root() / visit.path / name, ignored)) {
      log::warn(fmt::format("{} is a symlink that leads nowhere: is its drive mounted?",
                            (drive_.root() / visit.path / name).string()));
    }
    if (type == DT_LNK && !std::exchange(contents.has_linked_file, true)) {
      contents.exits.push_back(join_path(visit.path, name));
    }
    contents.names.append(name).push_back('\0');
    ++contents.files;
  }

  void enter(const Visit& visit, std::string_view name, bool may_be_link,
             Contents& contents) const {
    if (!visit.enters_subfolders) return;
    if (visit.path.empty() && options_.enters && !options_.enters(name)) return;
    Visit next{join_path(visit.path, name), visit.link_origins};
    if (may_be_link) {
      const Machine machine;
      const fs::path target = machine.resolve(drive_.root() / next.path);
      next.link_origins.push_back(machine.resolve(drive_.root() / visit.path));
      const auto leads_back = [&](const fs::path& origin) { return is_within(origin, target); };
      if (std::ranges::any_of(next.link_origins, leads_back)) {
        return log::warn(fmt::format("{} is a symlink that leads in a circle: not followed",
                                     (drive_.root() / next.path).string()));
      }
      contents.exits.push_back(next.path);
    }
    contents.subfolders.push_back(std::move(next));
  }

  const Drive& drive_;
  const ScanOptions& options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable finished_;
  std::vector<Visit> pending_;
  int busy_ = 0;
  int64_t found_ = 0;
  std::exception_ptr failure_;
  FileList::Builder builder_;
  Listing listing_;
};

}  // namespace

Listing scan(const Drive& drive, const ScanOptions& options) {
  return Scanner(drive, options).run();
}

}  // namespace ferry::detail
