#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/staging/stage.h>

namespace ferry {

class Keys;

/// What becomes of an image that has no mask. `background` gives it a mask of zeros.
enum class MissingMasks { error, skip, background };

struct SourceOptions {
  /// A folder, an archive, a CSV list, a Windows path or a known dataset's name. Empty: the
  /// bundled digits.
  std::string root;
  /// The share held out where the data has no validation split; 0 means none.
  double val_fraction = 0.1;
  Stage stage = Stage::automatic;
  /// Decides the held-out split, unless `split_seed` is set.
  uint64_t seed = 0;
  /// How many requests are kept in flight to a slow drive.
  int stage_threads = 16;
  /// The split to validate on, such as "test", where the data has several.
  std::string val_split;

  /// Whether images are paired with masks rather than labels.
  bool masks = false;
  /// Folders within the root, where their names do not tell. Give both or neither.
  std::string image_folder;
  std::string mask_folder;
  /// What a mask's name adds to its image's, before the extension. Empty: found out.
  std::string mask_suffix;

  /// What the samples are labelled with. Setting `masks` is the same as TargetKind::mask.
  TargetKind target = TargetKind::label;
  /// Each of these states what "auto" would infer; docs/data.md lists their values.
  std::string layout = "auto";
  std::string encoding = "auto";
  std::string file_column = "auto";
  /// Empty means "auto".
  std::vector<std::string> label_columns;
  std::string tag_separator = "auto";
  std::string decimal_mark = "auto";
  /// COCO's files for training and validation, or YOLO's YAML file. Empty means "auto".
  std::vector<std::string> annotations;
  MissingMasks missing_masks = MissingMasks::error;
  /// Shell patterns for images to leave out, such as "*.gif" or "masks". Lists name their own
  /// files.
  std::vector<std::string> ignore;
  /// Whether each class of two or more images gives one to the held-out split. If empty, they do
  /// where that split has as many images as there are classes.
  std::optional<bool> val_every_class;

  std::optional<int64_t> split_seed;
  /// What makes samples a group, which no split cuts; docs/splits.md lists the values.
  std::string group;
  /// With 2 or more, the training samples are divided into that many folds, and `fold`, counted
  /// from 0, is the validation split.
  int folds = 0;
  int fold = 0;

  // For Ferry's own use: whether the samples are texts, and the columns that hold them.
  bool text = false;
  std::vector<std::string> text_columns;
};

/// Names the keys of the `data` section that fill `options`, all but the seed and the target.
void declare(Keys& keys, SourceOptions& options);

struct Source {
  std::shared_ptr<const Dataset> train;
  /// Null where there is no validation.
  std::shared_ptr<const Dataset> val;
  /// Or the names of the tags or numbers. With masks, empty unless the data names its classes.
  std::vector<std::string> classes;
  /// The root as it should be written to repeat the run from any folder.
  std::string root;
  /// Where the data is read from: `ext4`, `tmpfs` or `off`.
  std::string stage;
  /// Of the samples' names and labels in both splits; equal whatever the staging.
  uint64_t fingerprint = 0;
  // For Ferry's own use: the names of the columns that any texts are from.
  std::vector<std::string> text_columns;
};

/// Recognises the layout, lists the samples and logs what it found and what it stages where, and
/// why. Copying goes on in the background, for as long as the datasets live.
Source open_source(const SourceOptions& options);

}  // namespace ferry
