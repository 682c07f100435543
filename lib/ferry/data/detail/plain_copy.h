#pragma once

#include <filesystem>
#include <string>

namespace ferry::detail {

// The path of plain files that hold what `typed` does (a folder, an archive, any other file, or a
// known dataset), on a fast disk, for other programs to read. That is the path itself where it is
// fast already, unless `always`. Otherwise it is a copy in the cache, brought up to date file by
// file; files that do not fit are symlinks to the originals.
std::filesystem::path plain_copy(const std::string& typed, bool always = false);

}  // namespace ferry::detail
