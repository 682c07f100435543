#include <ferry/data/source.h>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/config/keys.h>
#include <ferry/data/groups.h>
#include <ferry/data/layouts/readers.h>
#include <ferry/data/opened_data.h>

namespace ferry {
using namespace detail;

static void declare_split(Keys& keys, SourceOptions& options) {
  keys.about("The fraction held out where the data has no validation split.")
      .add("val_fraction", options.val_fraction, Range::fraction());
  keys.about("The split to validate on. By default it is val, else test.")
      .add("val_split", options.val_split);
  keys.with(kMayChange)
      .about("Holds out at least one sample of each class.")
      .add("val_every_class", options.val_every_class);
  keys.about("Decides which samples are held out. auto is `seed`.")
      .add("split_seed", options.split_seed);
  keys.with(kMayChange)
      .about("What must stay on one side of a split: a column, folder[:N] or name:PATTERN.")
      .add("group", options.group);
  try {
    const GroupRule rule(options.group);
  } catch (const InputError& error) {
    keys.reject("group", error.what(), error.hint());
  }
  keys.about("The number of folds for cross-validation; 0 for none.")
      .add("folds", options.folds, Range::between(0, kMostFolds));
  keys.about("The fold to validate on, from 0.").add("fold", options.fold, Range::at_least(0));
  if (options.folds == 1) keys.reject("folds", "cannot be 1", "give 2 or more, or 0 for no folds");
  if (options.fold >= std::max(options.folds, 1)) {
    keys.reject("fold", "must be below `data.folds`", "with data.folds=5, it goes from 0 to 4");
  }
  if (options.folds > 0 && !options.val_split.empty()) {
    keys.reject("val_split", "does not go with `data.folds`", "set data.folds=0 data.fold=0");
  }
}

void declare(Keys& keys, SourceOptions& options) {
  // If any of these changes the samples, a resume sees that in their fingerprint.
  keys.with(kMayChange | kPerHost)
      .about("The dataset: a folder, an archive, a table or a public dataset's name.")
      .add("root", options.root);
  keys.with(kMayChange)
      .about("How the dataset's files are arranged.")
      .choose("layout", options.layout, layout_names());
  keys.with(kMayChange)
      .about("The encoding of text that is not UTF-8, such as GBK.")
      .add("encoding", options.encoding);
  if (options.encoding != "auto" && !is_encoding(options.encoding)) {
    keys.reject("encoding", "cannot be `" + options.encoding + "`",
                "give a name such as GBK, CP850 or WINDOWS-1252; `iconv --list` shows them all");
  }
  keys.with(kMayChange)
      .about("A list's column of image files: its heading or number.")
      .add("file_column", options.file_column);
  keys.with(kMayChange)
      .about("A table's columns of labels: their headings or numbers.")
      .add("label_columns", options.label_columns);
  if (options.label_columns == std::vector<std::string>{"auto"}) options.label_columns.clear();
  keys.with(kMayChange)
      .about("What separates several tags in one cell.")
      .choose("tag_separator", options.tag_separator,
              {"auto", "none", "bar", "semicolon", "comma", "space"});
  keys.with(kMayChange)
      .about("The decimal mark of a table's numbers.")
      .choose("decimal_mark", options.decimal_mark, {"auto", "point", "comma"});
  keys.with(kMayChange)
      .about("The COCO or YOLO files to use, where several fit.")
      .add("annotations", options.annotations);
  keys.with(kMayChange | kFromData)
      .about("A table's one or two columns of text.")
      .add("text_columns", options.text_columns);
  declare_split(keys, options);
  keys.with(kTuning)
      .about("Where data is copied before training. auto copies it off a slow drive.")
      .choose<Stage>("stage", options.stage,
                     {{"auto", Stage::automatic},
                      {"ext4", Stage::ext4},
                      {"tmpfs", Stage::tmpfs},
                      {"off", Stage::off}});
  keys.with(kTuning)
      .about("How many files staging reads at once.")
      .add("stage_threads", options.stage_threads, Range::between(1, kMostStageThreads));
  keys.about("Segmentation: the images' folder within the root.")
      .add("image_folder", options.image_folder);
  keys.about("Segmentation: the masks' folder within the root.")
      .add("mask_folder", options.mask_folder);
  keys.about("What a mask's name adds to its image's, such as _mask.")
      .add("mask_suffix", options.mask_suffix);
  keys.with(kMayChange)
      .about("What happens to an image without a mask.")
      .choose<MissingMasks>("missing_masks", options.missing_masks,
                            {{"error", MissingMasks::error},
                             {"skip", MissingMasks::skip},
                             {"background", MissingMasks::background}});
  keys.with(kMayChange | kFromData)
      .about("Patterns of files or folders to leave out.")
      .add("ignore", options.ignore);
}

Source open_source(const SourceOptions& options) { return OpenedData(options).split(options); }

}  // namespace ferry
