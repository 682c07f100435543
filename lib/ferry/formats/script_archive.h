#pragma once

#include <string>
#include <string_view>

namespace ferry {

// Throws an InputError that names `shown` unless `content` is an undamaged TorchScript archive.
// libtorch itself skips the checksums, and would train from flipped bits.
void check_script_archive(std::string_view content, const std::string& shown);

}  // namespace ferry
