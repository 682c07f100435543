#include <ferry/data/opened_data.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <ferry/base/error.h>
#include <ferry/base/hash.h>
#include <ferry/base/locations.h>
#include <ferry/base/log.h>
#include <ferry/base/random.h>
#include <ferry/base/text.h>
#include <ferry/data/dataset_view.h>
#include <ferry/data/folds.h>
#include <ferry/data/layouts/checks.h>
#include <ferry/data/layouts/layout_dataset.h>
#include <ferry/data/layouts/layout_groups.h>
#include <ferry/data/layouts/readers.h>
#include <ferry/data/layouts/summary.h>
#include <ferry/data/layouts/text_tables.h>
#include <ferry/data/listed_source.h>
#include <ferry/staging/names.h>

namespace ferry {
namespace {

using namespace detail;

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

// Folds of numbers are balanced over the deciles of the first one.
std::vector<uint32_t> deciles_of(const Layout& layout) {
  std::vector<std::pair<float, size_t>> order;
  order.reserve(layout.train.size());
  for (const Sample& sample : layout.train) {
    order.emplace_back(std::fmax(layout.values_of(sample)[0], -INFINITY), order.size());
  }
  std::ranges::sort(order);
  std::vector<uint32_t> strata(order.size());
  for (size_t rank = 0; rank < order.size(); ++rank)
    strata[order[rank].second] = 10 * rank / order.size();
  return strata;
}

// A sample's rank depends on its own name, so adding files moves few others across.
HeldOut split_training(const SourceOptions& options, const Origin& origin, const Layout& layout,
                       const Dataset& whole) {
  const std::vector<Sample>& all = layout.train;
  const std::vector<uint32_t> strata = layout.target == TargetKind::numbers && options.folds > 0
                                           ? deciles_of(layout)
                                           : strata_of(all, layout);
  std::vector<RankedSample> candidates(all.size());
  for (size_t at = 0; at < all.size(); ++at) {
    candidates[at] = {
        strata[at],
        KeyedRandom{seed_of_split(options), identity_of(all[at].item, origin, layout)}.next()};
  }
  return draw_split(candidates, groups_of(whole), options, layout.classes.size());
}

void apply_split(const HeldOut& split, const SourceOptions& options, Layout& layout) {
  if (!layout.val.empty()) {
    log::info(fmt::format("folds      are made of the training split alone, so {} stays unseen",
                          layout.val_origin));
  }
  const std::vector<Sample> all = std::exchange(layout.train, {});
  layout.unused = std::exchange(layout.val, {});
  for (const int64_t index : split.train) layout.train.push_back(all[index]);
  for (const int64_t index : split.val) layout.val.push_back(all[index]);
  layout.val_origin = options.folds > 0
                          ? fmt::format("fold {} of 0 to {}", options.fold, options.folds - 1)
                          : "held out";
  if (!GroupRule(options.group).is_none()) layout.val_origin += ", in whole groups";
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

Root root_of(const SourceOptions& options) {
  const bool fraction_in_range = options.val_fraction >= 0 && options.val_fraction < 1;
  if (!fraction_in_range || options.stage_threads < 1 ||
      options.stage_threads > kMostStageThreads) {
    throw InputError(fmt::format("val_fraction {} or stage_threads {} is out of range",
                                 options.val_fraction, options.stage_threads),
                     fmt::format("they go from 0 to below 1, and from 1 to {}", kMostStageThreads));
  }
  if (options.text && options.root.empty()) {
    throw InputError("a text model needs `data.root`",
                     "name a CSV, TSV or JSON Lines file with a column of texts and one of labels");
  }
  return find_root(options.root.empty() ? (shipped_folder() / "data/mnist").string()
                                        : options.root);
}

}  // namespace

OpenedData::OpenedData(const SourceOptions& options) : root_(root_of(options)) {
  SourceOptions wanted = options;
  if (options.masks) wanted.target = TargetKind::mask;
  std::tie(origin_, layout_) =
      options.text ? open_text_tables(root_, wanted) : open_layout(root_, wanted);
  if (root_.known != nullptr && !root_.known->classes.empty())
    layout_.classes = root_.known->classes;
  if (!options.root.empty()) check_val_split(options.val_split, origin_, layout_);
  const auto dataset = [&](const std::vector<Sample>& samples, Urgency urgency) {
    return dataset_of(origin_, layout_, samples, urgency, cache_key(urgency),
                      groups_in_layout(GroupRule(options.group), origin_, layout_, samples));
  };
  train_ = dataset(layout_.train, Urgency::training);
  if (!layout_.val.empty()) val_ = dataset(layout_.val, Urgency::validation);
}

std::string OpenedData::cache_key(Urgency split) const {
  if (layout_.pixels) return {};
  return Machine().resolve(root_.path).string() +
         (split == Urgency::training ? " (training)" : " (validation)");
}

Source OpenedData::split(const SourceOptions& options) {
  Layout layout = layout_;
  Source source{train_, val_, layout.classes};
  if (options.folds > 0 || (!val_ && options.val_fraction > 0)) {
    HeldOut split = split_training(options, origin_, layout, *train_);
    apply_split(split, options, layout);
    source.train =
        std::make_shared<Subset>(train_, std::move(split.train), cache_key(Urgency::training));
    source.val = split.val.empty() ? nullptr
                                   : std::make_shared<Subset>(train_, std::move(split.val),
                                                              cache_key(Urgency::validation));
  } else if (val_) {
    require_separate_groups(*train_, *val_);
  }

  const bool bundled = options.root.empty();
  if (!bundled) source.root = root_.known != nullptr ? root_.known->name : root_.path.string();
  source.stage = origin_.stage;
  source.text_columns = layout.text_columns;
  log_summary(bundled ? "the bundled sample of MNIST" : source.root, origin_, layout);
  if (!layout.pixels && !std::exchange(is_staging_, true)) start_staging(origin_, layout);
  if (!bundled) check_layout(origin_, layout, options);
  if (layout.is_held_out && options.group.empty() && may_have_groups_)
    may_have_groups_ = warn_of_cut_groups(origin_, layout_, layout.val);
  source.fingerprint = fingerprint_of(origin_, layout);
  return source;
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
  const std::string key = Machine().resolve(root).string() + " (listed)";
  return {.train = dataset_of(origin, layout, layout.train, Urgency::training, key),
          .classes = layout.classes,
          .root = root,
          .stage = origin.stage,
          .fingerprint = fingerprint_of(origin, layout)};
}

}  // namespace ferry
