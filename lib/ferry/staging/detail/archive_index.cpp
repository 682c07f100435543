#include <ferry/staging/detail/archive_index.h>

#include <fmt/core.h>

#include <memory>

#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/base/stopwatch.h>
#include <ferry/staging/drive.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

// Then the litter count, an extent and a zero-ended path for each file, and a checksum that is
// seeded with the archive's stamp.
constexpr std::string_view kIndexHeader = "ferry unpacked archive, format 3\n";

template <class T>
bool take(std::string_view& bytes, T& value) {
  if (bytes.size() < sizeof value) return false;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return true;
}

bool for_each_entry(std::string_view bytes, const auto& visit) {
  while (!bytes.empty()) {
    ArchiveIndex::Extent extent;
    if (!take(bytes, extent)) return false;
    const size_t end = bytes.find('\0');
    if (end == bytes.npos) return false;
    visit(bytes.substr(0, end), extent);
    bytes.remove_prefix(end + 1);
  }
  return true;
}

}  // namespace

void ArchiveIndex::Writer::add(std::string_view path, const Extent& extent) {
  entries_.append(bytes_of(extent)).append(path).push_back('\0');
}

std::string ArchiveIndex::Writer::finish(uint64_t stamp, int64_t litter) const {
  std::string bytes(kIndexHeader);
  bytes.append(bytes_of(litter)).append(entries_);
  return bytes.append(bytes_of(hash_bytes(bytes, stamp)));
}

std::optional<ArchiveIndex> ArchiveIndex::parse(std::string_view bytes, uint64_t stamp) {
  if (!bytes.starts_with(kIndexHeader) || bytes.size() < kIndexHeader.size() + sizeof stamp)
    return std::nullopt;
  std::string_view body = bytes.substr(0, bytes.size() - sizeof stamp);
  if (!bytes.ends_with(bytes_of(hash_bytes(body, stamp)))) return std::nullopt;
  body.remove_prefix(kIndexHeader.size());

  ArchiveIndex index;
  FileList::Builder builder;
  const auto add_path = [&](std::string_view path, const Extent&) { builder.add(path); };
  if (!take(body, index.litter) || !for_each_entry(body, add_path)) return std::nullopt;
  index.files = std::move(builder).finish();
  index.extents.resize(index.files.size());
  for_each_entry(body, [&](std::string_view path, const Extent& extent) {
    if (const std::optional<uint32_t> file = index.files.find(path)) index.extents[*file] = extent;
  });
  return index;
}

void ArchiveIndex::decode_names(const NameDecoder& decode) {
  if (!decode.changes_names()) return;
  Writer writer;
  for (uint32_t file = 0; file < files.size(); ++file) {
    writer.add(decode(files.path(file)), extents[file]);
  }
  *this = *parse(writer.finish(0, litter), 0);
}

std::string index_entries(ArchiveReader& reader, const std::filesystem::path& archive,
                          const char* activity, const Placer& place) {
  using Extent = ArchiveIndex::Extent;
  ArchiveIndex::Writer writer;
  std::vector<ArchiveReader::Entry> links;
  int64_t litter = 0;
  Stopwatch since_status;
  const std::shared_ptr<void> clear_status(nullptr, [](void*) { log::status(""); });
  while (std::optional<ArchiveReader::Entry> entry = reader.next()) {
    if (is_litter_path(entry->path, false)) {
      ++litter;
    } else if (entry->link) {
      links.push_back(std::move(*entry));
    } else if (const std::optional<Extent> extent = place(*entry)) {
      writer.add(entry->path, *extent);
    } else {
      return {};
    }
    if (since_status.seconds() < 0.25) continue;
    log::status(fmt::format("{} {}: {:.0f}%", activity, archive.filename().string(),
                            100 * reader.progress()));
    since_status.restart();
  }
  const uint64_t stamp = reader.state().stamp;
  if (!links.empty()) {
    const ArchiveIndex plain = *ArchiveIndex::parse(writer.finish(stamp, 0), stamp);
    for (const ArchiveReader::Entry& link : links) {
      // One that leads to no file stays, as an empty file, so that it is reported.
      const std::optional<uint32_t> target = plain.files.find(*link.link);
      writer.add(link.path, target ? plain.extents[*target] : Extent{.checksum = hash_bytes("")});
    }
  }
  return writer.finish(stamp, litter);
}

}  // namespace ferry::detail
