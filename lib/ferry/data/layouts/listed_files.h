// The layout in which CSV lists name the files and their labels.
#pragma once

#include <filesystem>
#include <utility>

#include <ferry/data/layouts/listed_samples.h>

namespace ferry::detail {

// For a list that is given by itself. Only folders that it may mean are scanned, for it may lie
// in a folder full of other things, and it may name files anywhere.
std::pair<Origin, Layout> open_list(const std::filesystem::path& list,
                                    const SourceOptions& options);

// Reads the list `name` in `folder` of the origin, and the validation list beside it.
Lists read_lists_in(const Origin& origin, const std::string& folder, const std::string& name,
                    const SourceOptions& options);

}  // namespace ferry::detail
