#include <ferry/deploy/image_files.h>

#include <algorithm>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/stop.h>
#include <ferry/data/detail/names.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 30;

class ImageFiles final : public Dataset {
 public:
  explicit ImageFiles(std::vector<std::string> files) : files_(std::move(files)) {}

  size_t size() const override { return files_.size(); }
  int64_t label(size_t /*index*/) const override { return 0; }
  std::string name(size_t index) const override { return files_[index]; }

  void read(size_t index, Record& record) const override {
    const std::string bytes = read_file(files_[index], kMaxFileBytes);
    record.bytes.assign(bytes.begin(), bytes.end());
    record.raw.reset();
  }

 private:
  std::vector<std::string> files_;
};

// `entered` ends a loop of symlinks.
void add_folder(const fs::path& folder, std::set<fs::path>& entered,
                std::vector<std::string>& files) {
  throw_if_stopped();
  std::error_code error;
  if (!entered.insert(fs::canonical(folder, error)).second) return;
  std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, error), {});
  if (error) throw_file_error("list", folder, error.value());
  std::sort(entries.begin(), entries.end());
  for (const fs::directory_entry& entry : entries) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') || detail::is_litter(name)) continue;
    if (entry.is_directory(error)) {
      add_folder(entry.path(), entered, files);
    } else if (detail::is_image_name(name)) {
      files.push_back(entry.path());
    }
  }
}

}  // namespace

std::shared_ptr<const Dataset> open_image_files(const std::vector<fs::path>& paths) {
  if (paths.empty()) throw InputError("no images were named", "name image files, or folders");
  std::vector<std::string> files;
  for (const fs::path& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (!fs::exists(status)) {
      throw InputError("there is nothing at " + path.string(), "name image files, or folders");
    }
    if (!fs::is_directory(status)) {
      if (detail::is_archive_name(path.filename().string())) {
        throw InputError(path.string() + " is an archive",
                         "name the folder that `ferry stage` prints for it");
      }
      files.push_back(path);
      continue;
    }
    const size_t before = files.size();
    std::set<fs::path> entered;
    add_folder(path, entered, files);
    if (files.size() == before) {
      throw InputError("there are no images under " + path.string(), "check the path");
    }
  }
  return std::make_shared<ImageFiles>(std::move(files));
}

}  // namespace ferry
