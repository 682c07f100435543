#include <ferry/data/image_files.h>

#include <algorithm>
#include <span>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/data/layouts/layout.h>
#include <ferry/staging/names.h>
#include <ferry/staging/scan.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

class ImageFiles final : public Dataset {
 public:
  explicit ImageFiles(std::vector<std::string> files) : files_(std::move(files)) {}

  size_t size() const override { return files_.size(); }
  int64_t label(size_t /*index*/) const override { return 0; }
  std::string name(size_t index) const override { return files_[index]; }

  void read(size_t index, Record& record) const override {
    const std::string bytes = read_file(files_[index], detail::kMaxFileBytes);
    record.bytes.assign(bytes.begin(), bytes.end());
    record.raw.reset();
  }

 private:
  std::vector<std::string> files_;
};

// Each folder counts once, however many symlinks lead to it.
void add_folder(const fs::path& folder, std::vector<std::string>& files) {
  const detail::FileList found = detail::scan(detail::Drive(folder), {.every_path = false}).files;
  const size_t first = files.size();
  std::vector<uint32_t> others;
  for (uint32_t file = 0; file < found.size(); ++file) {
    found.is_image(file) ? files.push_back(folder / found.path(file)) : others.push_back(file);
  }
  if (!others.empty()) {
    log::info("ignored    " + detail::count_by_extension(found, others) + " in " + folder.string());
  }
  std::ranges::sort(std::span(files).subspan(first), detail::PathOrder());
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
    add_folder(path, files);
    if (files.size() == before) {
      throw InputError("there are no images under " + path.string(), "check the path");
    }
  }
  return std::make_shared<ImageFiles>(std::move(files));
}

}  // namespace ferry
