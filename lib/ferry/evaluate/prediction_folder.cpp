#include <ferry/evaluate/prediction_folder.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/experiment/data_guard.h>
#include <ferry/report/mask_folder.h>
#include <ferry/tasks/heat_maps.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

constexpr const char* kOtherOutHint =
    "give --out a folder that is within neither the images nor the run's dataset";

bool holds_something(const fs::path& path) {
  std::error_code error;
  return !fs::is_empty(path, error) && !error;
}

[[noreturn]] void refuse_foreign_file(const fs::path& path) {
  throw InputError(path.string() + " exists, and Ferry did not write it",
                   "move it away, or give --out another folder");
}

// An image that is one of the earlier pictures would be replaced, perhaps before it is read.
void refuse_images_within(const fs::path& pictures, const Dataset& images) {
  std::error_code ignored;
  const fs::path real = fs::canonical(pictures, ignored);
  for (size_t index = 0; index < images.size(); ++index) {
    if (!is_within(fs::canonical(images.name(index), ignored), real)) continue;
    throw InputError(
        images.name(index) + " is in " + pictures.string() + ", which would be written",
        "give --out another folder");
  }
}

void keep_output_apart(const fs::path& path, const TrainedModel& run, const Dataset& images,
                       const std::vector<fs::path>& paths) {
  const Destination output("the output", path, kOtherOutHint);
  if (images.holds_text()) {
    for (const fs::path& table : paths) output.keep_outside("the input", table);
  } else {
    keep_outside_images(output, images, paths);
  }
  run.keep_outside_inputs(output);
}

// Returns whether there is an earlier table.
bool check_table(const fs::path& table, const TrainedModel& run, const Dataset& images,
                 const std::vector<fs::path>& paths) {
  keep_output_apart(table, run, images, paths);
  for (const fs::path& path : paths) {
    if (fs::is_directory(path)) keep_cache_outside("the input", path);
  }
  const bool has_table = holds_something(table);
  if (has_table && !report::PredictionTable::is_one(table)) refuse_foreign_file(table);
  return has_table;
}

}  // namespace

void check_embedding_folder(const fs::path& out, const TrainedModel& run, const Dataset& images,
                            const std::vector<fs::path>& paths) {
  const bool has_table = check_table(out / kEmbeddingsTable, run, images, paths);
  keep_output_apart(out / kEmbeddingsFile, run, images, paths);
  if (!has_table && holds_something(out / kEmbeddingsFile))
    refuse_foreign_file(out / kEmbeddingsFile);
}

void check_prediction_folder(const fs::path& out, const TrainedModel& run, const Dataset& images,
                             const std::vector<fs::path>& paths, PictureOutputs wanted) {
  const auto check = [&](const fs::path& path) { keep_output_apart(path, run, images, paths); };
  const bool has_table = check_table(out / kPredictionsFile, run, images, paths);

  std::vector<fs::path> folders;
  for (const std::string& name : run.settings().task_type().traits.picture_folders) {
    folders.push_back(out / name);
  }
  if (wanted.heat_maps) folders.push_back(out / kHeatMapFolder);
  if (wanted.probabilities) folders.push_back(out / report::MaskFolder::kProbabilities);
  for (const fs::path& pictures : folders) {
    check(pictures);
    if (!holds_something(pictures)) continue;
    // A `predict` that was stopped leaves all its folders, and no table.
    if (!has_table && !std::ranges::all_of(folders, holds_something)) refuse_foreign_file(pictures);
    for (const fs::path& path : paths) {
      if (!fs::is_directory(path)) continue;
      Destination("the input", path, "give --out another folder")
          .keep_outside("the output", pictures);
    }
    refuse_images_within(pictures, images);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(pictures)) {
      if (entry.is_symlink() && entry.is_directory()) check(entry.path());
    }
  }
}

}  // namespace ferry
