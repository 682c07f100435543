#include <ferry/data/source.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/hash.h>
#include <ferry/base/locations.h>
#include <ferry/base/log.h>
#include <ferry/base/random.h>
#include <ferry/base/text.h>
#include <ferry/config/keys.h>
#include <ferry/data/hold_out.h>
#include <ferry/data/layouts/checks.h>
#include <ferry/data/layouts/readers.h>
#include <ferry/data/layouts/summary.h>
#include <ferry/data/listed_source.h>
#include <ferry/image/decode.h>
#include <ferry/staging/names.h>
#include <ferry/staging/root.h>

namespace ferry {
namespace {

using namespace detail;

constexpr int kMostStageThreads = 256;

// One split of a layout.
class SplitDataset : public Dataset {
 public:
  SplitDataset(const Origin& origin, const Layout& layout, std::vector<Sample> samples,
               Urgency urgency, std::string key)
      : items_(layout.pixels ? layout.pixels : origin.items),
        first_missing_(layout.pixels ? UINT32_MAX : origin.files->size()),
        missing_(layout.missing),
        samples_(std::move(samples)),
        urgency_(urgency),
        masks_(layout.has_mask_files() ? items_ : layout.drawn_masks),
        values_(layout.values),
        target_size_(values_ ? layout.classes.size() : 0),
        key_(layout.pixels ? "" : std::move(key)) {
    samples_.shrink_to_fit();
  }

  size_t size() const override { return samples_.size(); }
  int64_t label(size_t index) const override { return samples_.at(index).label; }
  std::string cache_key() const override { return key_; }

  void read(size_t index, Record& record) const override {
    if (is_missing(index))
      throw InputError(name(index) + " is listed, but is not there",
                       "restore it, or delete its row");
    items_->read(samples_[index].item, record);
  }

  std::string name(size_t index) const override {
    const uint32_t item = samples_.at(index).item;
    return is_missing(index) ? missing_[item - first_missing_] : items_->name(item);
  }

  bool has_masks() const override { return masks_ != nullptr; }

  void read_mask(size_t index, Record& record) const override {
    if (!masks_) return Dataset::read_mask(index, record);
    masks_->read(samples_.at(index).target, record);
    if (!lacks_mask(index)) return;
    const Size size = read_image_header(record.bytes).upright_size();
    record.bytes.assign(size.area(), 0);
    record.raw = RawShape{size.height, size.width, 1};
  }

  std::string mask_name(size_t index) const override {
    if (lacks_mask(index)) return "(all background)";
    return masks_ ? masks_->name(samples_.at(index).target) : Dataset::mask_name(index);
  }

  size_t target_size() const override { return target_size_; }

  void read_target(size_t index, std::span<float> values) const override {
    std::copy_n(&values_->at(samples_.at(index).target * target_size_), target_size_,
                values.data());
  }

  uint64_t version(size_t index) const override {
    if (is_missing(index)) return hash_bytes(name(index));
    const uint64_t image = items_->version(samples_[index].item);
    return masks_ ? hash_bytes(bytes_of(image), masks_->version(samples_[index].target)) : image;
  }

  void will_read(std::span<const uint32_t> order) const override {
    if (!items_->wants_hints()) return;
    std::vector<uint32_t> items;
    items.reserve(order.size());
    for (const uint32_t index : order) {
      if (index >= size() || is_missing(index)) continue;
      items.push_back(samples_[index].item);
      if (masks_ == items_) items.push_back(samples_[index].target);
    }
    items_->will_read(urgency_, items);
  }

 private:
  bool is_missing(size_t index) const { return samples_.at(index).item >= first_missing_; }

  bool lacks_mask(size_t index) const {
    return masks_ == items_ && samples_.at(index).target == samples_[index].item;
  }

  std::shared_ptr<Items> items_;
  uint32_t first_missing_;
  std::vector<std::string> missing_;
  std::vector<Sample> samples_;
  Urgency urgency_;
  std::shared_ptr<const Items> masks_;
  std::shared_ptr<const std::vector<float>> values_;
  size_t target_size_;
  std::string key_;
};

// Tells a sample from the others wherever the data lies and however it is packed. Letter case and
// extension are left out, since Windows tools change both.
uint64_t identity_of(uint32_t item, const Origin& origin, const Layout& layout) {
  if (layout.pixels) return layout.pixels->version(item);
  const uint32_t count = origin.files->size();
  const std::string path =
      item < count ? origin.files->path(item) : std::string(name_of(layout.missing[item - count]));
  return hash_bytes(ascii_lower(without_extension(path_under(path, layout.base).value_or(path))));
}

// Layouts with a choice of splits have already made it; the others must not pass over the key.
void check_val_split(const std::string& wanted, const Origin& origin, const Layout& layout) {
  if (wanted.empty()) return;
  choose_val_split(layout.val.empty() ? std::vector<std::string>() : std::vector{layout.val_origin},
                   wanted, origin);
}

// With tags, a sample stands in the stratum of its rarest one, so that validation has those too.
std::vector<uint32_t> strata_of(const std::vector<Sample>& samples, const Layout& layout) {
  std::vector<uint32_t> strata(samples.size());
  std::ranges::transform(samples, strata.begin(), &Sample::label);
  if (layout.target != TargetKind::tags) return strata;
  const std::vector<int64_t> counts = layout.count_by_class(samples);
  for (size_t at = 0; at < samples.size(); ++at) {
    const std::span<const float> tags = layout.values_of(samples[at]);
    uint32_t& rarest = strata[at] = tags.size();
    for (uint32_t tag = 0; tag < tags.size(); ++tag) {
      if (tags[tag] == 1 && (rarest == tags.size() || counts[tag] < counts[rarest])) rarest = tag;
    }
  }
  return strata;
}

// A sample's rank depends on its own name, so adding files moves few others across.
void hold_out_validation(const SourceOptions& options, const Origin& origin, Layout& layout) {
  const std::vector<Sample> all = std::exchange(layout.train, {});
  const std::vector<uint32_t> strata = strata_of(all, layout);
  std::vector<RankedSample> candidates(all.size());
  for (size_t at = 0; at < all.size(); ++at) {
    candidates[at] = {strata[at],
                      KeyedRandom{options.seed, identity_of(all[at].item, origin, layout)}.next()};
  }
  const bool has_room = options.val_fraction * static_cast<double>(all.size()) >=
                        static_cast<double>(layout.classes.size());
  const HeldOut split =
      hold_out(candidates, options.val_fraction, options.val_every_class.value_or(has_room));
  for (const int64_t index : split.train) layout.train.push_back(all[index]);
  for (const int64_t index : split.val) layout.val.push_back(all[index]);
  layout.val_origin = "held out";
  layout.is_held_out = true;
}

uint64_t fingerprint_of(const Origin& origin, const Layout& layout) {
  uint64_t hash = hash_bytes(join(layout.classes, "\n"));
  for (const std::vector<Sample>* samples : {&layout.train, &layout.val}) {
    hash = hash_bytes(bytes_of(uint64_t{samples->size()}), hash);
    for (const Sample& sample : *samples) {
      const std::array<uint64_t, 2> facts{identity_of(sample.item, origin, layout),
                                          static_cast<uint64_t>(sample.label)};
      hash = hash_bytes(bytes_of(facts), hash);
      for (const float value : layout.values_of(sample)) hash = hash_bytes(bytes_of(value), hash);
    }
  }
  return hash;
}

// Until the loader says what it needs first. Shuffled, because a drive may serve look-ups in one
// folder one at a time.
void start_staging(const Origin& origin, const Layout& layout) {
  std::vector<uint32_t> files;
  files.reserve(layout.train.size() + layout.val.size());
  for (const std::vector<Sample>* samples : {&layout.train, &layout.val}) {
    const size_t first = files.size();
    for (const Sample& sample : *samples) {
      if (sample.item < origin.files->size()) files.push_back(sample.item);
      if (layout.has_mask_files()) files.push_back(sample.target);
    }
    KeyedRandom{first}.shuffle(std::span(files).subspan(first));
  }
  origin.items->prefetch(files);
}

}  // namespace

void declare(Keys& keys, SourceOptions& options) {
  // If any of these changes the samples, a resume sees that in their fingerprint.
  keys.with(kMayChange | kPerHost).add("root", options.root);
  keys.with(kMayChange).choose("layout", options.layout, layout_names());
  keys.with(kMayChange).add("encoding", options.encoding);
  if (options.encoding != "auto" && !is_encoding(options.encoding)) {
    keys.reject("encoding", "cannot be `" + options.encoding + "`",
                "give a name such as GBK, CP850 or WINDOWS-1252; `iconv --list` shows them all");
  }
  keys.with(kMayChange).add("file_column", options.file_column);
  keys.with(kMayChange).add("label_columns", options.label_columns);
  if (options.label_columns == std::vector<std::string>{"auto"}) options.label_columns.clear();
  keys.with(kMayChange)
      .choose("tag_separator", options.tag_separator,
              {"auto", "none", "bar", "semicolon", "comma", "space"});
  keys.with(kMayChange).choose("decimal_mark", options.decimal_mark, {"auto", "point", "comma"});
  keys.with(kMayChange).add("annotations", options.annotations);
  keys.add("val_fraction", options.val_fraction, Range::fraction());
  keys.with(kTuning).choose<Stage>("stage", options.stage,
                                   {{"auto", Stage::automatic},
                                    {"ext4", Stage::ext4},
                                    {"tmpfs", Stage::tmpfs},
                                    {"off", Stage::off}});
  keys.with(kTuning).add("stage_threads", options.stage_threads,
                         Range::between(1, kMostStageThreads));
  keys.add("val_split", options.val_split);
  keys.add("image_folder", options.image_folder);
  keys.add("mask_folder", options.mask_folder);
  keys.add("mask_suffix", options.mask_suffix);
  keys.with(kMayChange)
      .choose<MissingMasks>("missing_masks", options.missing_masks,
                            {{"error", MissingMasks::error},
                             {"skip", MissingMasks::skip},
                             {"background", MissingMasks::background}});
  keys.with(kMayChange | kFromData).add("ignore", options.ignore);
  keys.with(kMayChange).add("val_every_class", options.val_every_class);
}

Source detail::open_listed_source(const SourceOptions& options,
                                  const std::vector<ListedFile>& files,
                                  std::vector<std::string> classes) {
  const std::filesystem::path root = find_root(options.root).path;
  const Origin origin = open_folder(root, root, staging_of(options), {.keep_hidden = true});
  Layout layout{.kind = "listed files", .classes = std::move(classes)};
  for (const ListedFile& file : files) {
    const std::optional<uint32_t> item = origin.files->find(file.path);
    if (!item) {
      throw InputError(origin.shown(file.path) + " is a sample, but is gone or is not an image",
                       "remove it from the dataset; files such as `._*` and folders such as "
                       "`.ipynb_checkpoints` are left by other programs");
    }
    layout.train.push_back({*item, file.label});
  }
  if (files.empty()) throw InputError("the dataset under " + root.string() + " has no samples");
  if (!origin.staging_note.empty()) log::info("staging    " + origin.staging_note);
  start_staging(origin, layout);
  const uint64_t fingerprint = fingerprint_of(origin, layout);
  const std::string key = Machine().resolve(root).string() + " (listed)";
  return {
      .train = std::make_shared<SplitDataset>(origin, layout, layout.train, Urgency::training, key),
      .classes = layout.classes,
      .root = root,
      .stage = origin.stage,
      .fingerprint = fingerprint};
}

Source open_source(const SourceOptions& options) {
  const bool fraction_in_range = options.val_fraction >= 0 && options.val_fraction < 1;
  if (!fraction_in_range || options.stage_threads < 1 ||
      options.stage_threads > kMostStageThreads) {
    throw InputError(fmt::format("val_fraction {} or stage_threads {} is out of range",
                                 options.val_fraction, options.stage_threads),
                     fmt::format("they go from 0 to below 1, and from 1 to {}", kMostStageThreads));
  }
  const bool bundled = options.root.empty();
  const Root root = find_root(bundled ? (shipped_folder() / "data/mnist").string() : options.root);
  SourceOptions wanted = options;
  if (options.masks) wanted.target = TargetKind::mask;
  auto [origin, layout] = open_layout(root, wanted);
  if (root.known != nullptr && !root.known->classes.empty()) layout.classes = root.known->classes;
  if (!bundled) check_val_split(options.val_split, origin, layout);
  if (layout.val.empty() && options.val_fraction > 0) hold_out_validation(options, origin, layout);

  Source source{.classes = layout.classes, .stage = origin.stage};
  if (!bundled) source.root = root.known != nullptr ? root.known->name : root.path.string();
  log_summary(bundled ? "the bundled sample of MNIST" : source.root, origin, layout);
  if (!layout.pixels) start_staging(origin, layout);
  if (!bundled) check_layout(origin, layout, options);
  source.fingerprint = fingerprint_of(origin, layout);
  const std::string key = Machine().resolve(root.path);
  source.train = std::make_shared<SplitDataset>(origin, layout, std::move(layout.train),
                                                Urgency::training, key + " (training)");
  if (!layout.val.empty()) {
    source.val = std::make_shared<SplitDataset>(origin, layout, std::move(layout.val),
                                                Urgency::validation, key + " (validation)");
  }
  return source;
}

}  // namespace ferry
