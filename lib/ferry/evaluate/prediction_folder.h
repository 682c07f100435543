#pragma once

#include <filesystem>
#include <vector>

#include <ferry/evaluate/trained_model.h>

namespace ferry {

constexpr const char* kPredictionsFile = "predictions.csv";
constexpr const char* kEmbeddingsTable = "embeddings.csv";
constexpr const char* kEmbeddingsFile = "embeddings.npy";

// Throws an InputError if writing predictions into `out` would change the images, which were found
// under `paths`, or the run's dataset, or any file that `predict` did not write.
void check_prediction_folder(const std::filesystem::path& out, const TrainedModel& run,
                             const Dataset& images, const std::vector<std::filesystem::path>& paths,
                             PictureOutputs pictures);

// The same for `embed`.
void check_embedding_folder(const std::filesystem::path& out, const TrainedModel& run,
                            const Dataset& images, const std::vector<std::filesystem::path>& paths);

}  // namespace ferry
