// Texts and their labels, in CSV, TSV or JSON Lines files.
#pragma once

#include <filesystem>
#include <utility>

#include <ferry/data/layouts/layout.h>
#include <ferry/staging/root.h>

namespace ferry::detail {

// The root is such a file, or a folder or an archive that holds one for each split.
std::pair<Origin, Layout> open_text_tables(const Root& root, const SourceOptions& options);

// Returns the texts of these files, which need no labels.
std::shared_ptr<const Dataset> open_unlabelled_texts(
    const std::vector<std::filesystem::path>& files, const SourceOptions& options);

}  // namespace ferry::detail
