#include <ferry/data/detail/names.h>

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/data/detail/shared_library.h>

namespace ferry::detail {
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return (letter & 0x80) == 0; });
}

std::optional<std::string> recode(std::string_view text, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string utf8(3 * text.size(), '\0');
  char* from = const_cast<char*>(text.data());
  char* to = utf8.data();
  size_t unread = text.size();
  size_t room = utf8.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  utf8.resize(utf8.size() - room);
  return unread == 0 ? std::optional(std::move(utf8)) : std::nullopt;
}

struct Unistring {
  char* (*casefold)(const char* text, size_t size, const char* language, const void* form,
                    char* buffer, size_t* folded_size) = nullptr;
  const void* composed_form = nullptr;
};

Unistring load_unistring() {
  try {
    const SharedLibrary library({"libunistring.so.2", "libunistring.so.5"}, "matching names",
                                "libunistring-dev");
    return {library.find<std::remove_pointer_t<decltype(Unistring::casefold)>>("u8_casefold"),
            library.find<const void>("uninorm_nfc")};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::string fold_name(std::string_view name) {
  if (is_ascii(name)) return ascii_lower(name);
  static const Unistring unistring = load_unistring();
  if (unistring.casefold == nullptr) return ascii_lower(name);
  const std::string utf8 = as_utf8(name);
  size_t size = 0;
  const std::unique_ptr<char, void (*)(void*)> folded(
      unistring.casefold(utf8.data(), utf8.size(), nullptr, unistring.composed_form, nullptr,
                         &size),
      std::free);
  return folded ? std::string(folded.get(), size) : ascii_lower(name);
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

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
                    ".webp", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".avif"});
}

bool is_list_name(std::string_view name) {
  return is_one_of(extension_of(name), {".csv", ".tsv", ".txt"});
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

// GB 2312 alone, whose characters are pairs of high bytes: its supersets also accept most
// European text.
std::optional<std::string> from_chinese_code_page(std::string_view text) {
  if (is_ascii(text) || recode(text, "UTF-8")) return std::nullopt;
  return recode(text, "GB2312");
}

std::string as_utf8(std::string_view name) {
  if (is_ascii(name) || recode(name, "UTF-8")) return std::string(name);
  if (auto chinese = from_chinese_code_page(name)) return *chinese;
  return recode(name, "CP437").value_or(decode_text(name));
}

}  // namespace ferry::detail
