#include <ferry/data/layouts/text_tables.h>

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include <ferry/base/encoding.h>
#include <ferry/base/files.h>
#include <ferry/base/hash.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/labeller.h>
#include <ferry/data/layouts/layout_dataset.h>
#include <ferry/data/layouts/listed_files.h>
#include <ferry/staging/drive.h>

namespace ferry::detail {
namespace {

class Texts final : public Items {
 public:
  // Returns the item of the row.
  uint32_t add(const LabelList& list, const LabelList::Row& row) {
    if (files_.empty() || files_.back() != list.file) files_.push_back(list.file);
    places_.push_back({bytes_.size(), static_cast<uint32_t>(row.path.size()),
                       static_cast<uint32_t>(files_.size() - 1), row.line});
    bytes_ += row.path;
    return places_.size() - 1;
  }

  std::string_view text(uint32_t item) const {
    return std::string_view(bytes_).substr(places_.at(item).start, places_[item].size);
  }

  void read(uint32_t item, Record& record) const override {
    record.bytes.assign(text(item).begin(), text(item).end());
    record.raw.reset();
  }

  std::string name(uint32_t item) const override {
    return fmt::format("{}:{}", files_[places_.at(item).file], places_[item].line);
  }

  // The split goes by this, and must not depend on how a program saved the accents.
  uint64_t version(uint32_t item) const override { return hash_bytes(compose_accents(text(item))); }

 private:
  struct Place {
    size_t start;
    uint32_t size;
    uint32_t file;
    uint32_t line;
  };

  std::vector<std::string> files_;
  std::string bytes_;
  std::vector<Place> places_;
};

uint32_t find_training_table(const Origin& origin) {
  const FileList& files = *origin.files;
  std::vector<uint32_t> for_training;
  std::vector<uint32_t> others;
  for (uint32_t file = 0; file < files.size(); ++file) {
    const std::string_view name = files.name(file);
    if (!is_list_name(name) && !is_json_lines_name(name)) continue;
    if (role_of(name) == SplitRole::train) for_training.push_back(file);
    if (role_of(name) == SplitRole::none && !is_one_of(extension_of(name), {".txt", ".json"}))
      others.push_back(file);
  }
  std::vector<uint32_t>& found = for_training.empty() ? others : for_training;
  // A download may keep its raw files in a subfolder.
  const auto depth = [&](uint32_t file) { return std::ranges::count(files.path(file), '/'); };
  std::ranges::stable_sort(found, {}, depth);
  if (found.size() == 1 || (found.size() > 1 && depth(found[0]) < depth(found[1]))) return found[0];
  if (found.empty()) {
    throw InputError(origin.root.string() + " has no CSV, TSV or JSON Lines file to train on",
                     "name the file in data.root; for images, use another config");
  }
  throw InputError(fmt::format("{} has several tables, such as {} and {}", origin.root.string(),
                               files.path(found[0]), files.path(found[1])),
                   "set data.root to the one to train on");
}

std::pair<Origin, uint32_t> open_training_table(const Root& root, const SourceOptions& options) {
  const std::string name = root.path.filename();
  if (root.is_folder || is_archive_name(name)) {
    Origin origin = root.is_folder ? open_folder(root.path, root.path, staging_of(options))
                                   : open_archive(root.path, staging_of(options));
    const uint32_t table = find_training_table(origin);
    return {std::move(origin), table};
  }
  Origin origin = open_folder(root.path.parent_path(), root.path, staging_of(options),
                              {.enters = [](std::string_view) { return false; }});
  const std::optional<uint32_t> table = origin.files->find(name);
  if (!table || (!is_list_name(name) && !is_json_lines_name(name))) {
    throw InputError(root.path.string() + " is not a CSV, TSV or JSON Lines file",
                     "in Excel, save the sheet as \"CSV UTF-8\"; in pandas, call to_csv");
  }
  return {std::move(origin), *table};
}

void check_for_empty_texts(const LabelList& list) {
  // The two texts of a pair have a zero byte between them.
  const auto is_empty = [](const LabelList::Row& row) {
    return row.path.find_first_not_of('\0') == row.path.npos;
  };
  const int64_t count = std::ranges::count_if(list.rows, is_empty);
  if (count == 0) return;
  if (count == std::ssize(list.rows)) {
    throw InputError(fmt::format("{} has no text in `{}`", list.file, join(list.text_columns)),
                     "name the right column in data.text_columns");
  }
  log::warn(fmt::format("{}:{} has no text, and is used as it is. Rows with no text: {}", list.file,
                        std::ranges::find_if(list.rows, is_empty)->line, human_count(count)));
}

void warn_of_shared_texts(const Texts& texts, const Layout& layout) {
  std::unordered_set<std::string_view> validated;
  for (const Sample& sample : layout.val) validated.insert(texts.text(sample.item));
  int64_t shared = 0;
  for (const Sample& sample : layout.train) shared += validated.erase(texts.text(sample.item));
  if (100 * shared <= std::ssize(layout.val)) return;
  log::warn(fmt::format("{} validation texts are also training texts, which flatters the scores",
                        human_count(shared)));
}

}  // namespace

std::pair<Origin, Layout> open_text_tables(const Root& root, const SourceOptions& options) {
  if (options.target == TargetKind::mask)
    throw InputError("texts cannot be segmented", "change `task`");
  auto [origin, table] = open_training_table(root, options);
  const FileList& files = *origin.files;
  const std::string& folder = files.folder(table);
  const Lists lists = read_lists_in(origin, folder, std::string(files.name(table)), options);

  const auto texts = std::make_shared<Texts>();
  Layout layout = start_layout(lists, options.target);
  layout.kind =
      fmt::format("the {} {} of {}", layout.text_columns.size() == 1 ? "column" : "columns",
                  join(layout.text_columns, " and "), files.name(table));
  layout.pixels = texts;
  for (const auto& [list, samples] :
       {std::pair{&lists.train, &layout.train}, {&lists.val, &layout.val}}) {
    if (list->rows.empty()) continue;
    check_for_empty_texts(*list);
    layout.other_files.push_back(*files.find(join_path(folder, name_of(list->file))));
    Labeller labeller(*list, layout);
    for (const LabelList::Row& row : list->rows) {
      samples->push_back(labeller.sample_of(texts->add(*list, row), row));
      if (!row.group.empty()) layout.listed_groups[samples->back().item] = row.group;
    }
  }
  warn_of_shared_texts(*texts, layout);
  return {std::move(origin), std::move(layout)};
}

std::shared_ptr<const Dataset> open_unlabelled_texts(
    const std::vector<std::filesystem::path>& files, const SourceOptions& options) {
  constexpr const char* kHint =
      "name a CSV, TSV or JSON Lines file, or a .txt file with a text on each line";
  const auto texts = std::make_shared<Texts>();
  std::vector<Sample> samples;
  for (const std::filesystem::path& file : files) {
    if (!is_list_name(file.native()) && !is_json_lines_name(file.native())) {
      throw InputError("this run's model takes texts, and cannot read " + file.string(), kHint);
    }
    const LabelList list = parse_unlabelled_texts(read_file(file, kMaxFileBytes), file, options);
    for (const LabelList::Row& row : list.rows) samples.push_back({texts->add(list, row)});
  }
  if (samples.empty()) throw InputError("there are no texts to read", kHint);
  return dataset_of({}, {.pixels = texts, .text_columns = options.text_columns}, std::move(samples),
                    Urgency::validation, "");
}

}  // namespace ferry::detail
