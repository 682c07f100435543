#include <ferry/staging/names.h>

#include <algorithm>

#include <ferry/base/text.h>

namespace ferry::detail {

std::string_view without_extension(std::string_view path) {
  const size_t dot = path.find_last_of("./");
  return dot == path.npos || path[dot] == '/' ? path : path.substr(0, dot);
}

std::string extension_of(std::string_view path) {
  return ascii_lower(path.substr(without_extension(path).size()));
}

bool is_image_name(std::string_view name) {
  return is_one_of(extension_of(name),
                   {".jpg", ".jpeg", ".png", ".jpe", ".jfif", ".bmp", ".dib", ".tif", ".tiff",
                    ".webp", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".avif", ".gif"});
}

bool is_list_name(std::string_view name) {
  return is_one_of(extension_of(name), {".csv", ".tsv", ".txt"});
}

bool is_json_lines_name(std::string_view name) {
  return is_one_of(extension_of(name), {".jsonl", ".ndjson", ".json"});
}

bool is_archive_name(std::string_view name) {
  const std::string last = extension_of(name);
  return is_one_of(last, {".zip", ".tar", ".tgz", ".tbz2", ".txz", ".7z"}) ||
         (is_one_of(last, {".gz", ".bz2", ".xz", ".zst"}) &&
          extension_of(without_extension(name)) == ".tar");
}

bool is_litter(std::string_view name) {
  const std::string lower = ascii_lower(name);
  // NTFS streams come out as files named "x.jpg:Zone.Identifier", the colon perhaps as U+F03A.
  for (const char* stream : {"zone.identifier", "com.dropbox.attrs", "com.dropbox.attributes",
                             ":encryptable", "\uF03Aencryptable", "afp_afpinfo"}) {
    if (lower.ends_with(stream)) return true;
  }
  return lower.starts_with("._") || lower.starts_with("~$") || lower.starts_with(".trash") ||
         is_one_of(lower, {"thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin",
                           "system volume information", "__macosx", ".ds_store", ".appledouble",
                           ".spotlight-v100", ".fseventsd", ".temporaryitems", "icon\r",
                           ".ipynb_checkpoints", "__pycache__", "lost+found", "@eadir"});
}

bool is_litter_path(std::string_view path, bool keep_hidden) {
  return std::ranges::any_of(split(path, '/'), [&](std::string_view name) {
    return is_litter(name) || (!keep_hidden && name.starts_with('.'));
  });
}

SplitRole role_of(std::string_view name) {
  std::string words = ascii_lower(name);
  if (words.starts_with("t10k")) return SplitRole::test;
  std::ranges::replace_if(words, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  for (const std::string_view word : split(words, ' ')) {
    if (is_one_of(word, {"train", "training", "trainset"})) return SplitRole::train;
    if (is_one_of(word, {"val", "valid", "validation", "valset", "dev", "eval"}))
      return SplitRole::val;
    if (is_one_of(word, {"test", "testing", "testset"})) return SplitRole::test;
  }
  return SplitRole::none;
}

}  // namespace ferry::detail
