#include <ferry/base/files.h>
#include <ferry/formats/detail/zip.h>
#include <ferry/formats/script_archive.h>

#include "target.h"

namespace ferry::fuzz {

std::vector<std::string> seeds() { return {read_file("tests/formats/pth/bad/torchscript.pth")}; }

void check(std::string_view input) {
  check_script_archive(input, "input");
  for (const auto& [name, member] : formats::list_zip(input)) {
    require(input.find(member.packed) != input.npos, "a member lies within its file");
  }
}

}  // namespace ferry::fuzz
