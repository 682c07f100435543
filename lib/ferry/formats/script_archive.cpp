#include <ferry/formats/script_archive.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/formats/detail/byte_reader.h>
#include <ferry/formats/detail/zip.h>

namespace ferry {
namespace {

// Only source text is deflated.
constexpr uint64_t kMostInflatedBytes = 1 << 30;

[[noreturn]] void throw_other_file(const std::string& shown, const std::string& what) {
  throw InputError(shown + what,
                   "save the model with torch.jit.script(model).save(FILE); a file of weights "
                   "alone goes in model.weights");
}

}  // namespace

void check_script_archive(std::string_view content, const std::string& shown) {
  if (!content.starts_with("PK")) throw_other_file(shown, " is no TorchScript file");
  try {
    const auto members = formats::list_zip(content);
    const auto has = [&](std::string_view ending) {
      return std::ranges::any_of(members, [&](auto& one) { return one.first.ends_with(ending); });
    };
    if (has("/model.json")) throw_other_file(shown, " is from torch.export, not TorchScript");
    if (!has("/constants.pkl")) {
      throw_other_file(shown, has("/data.pkl") ? " is from torch.save, not TorchScript"
                                               : " is no TorchScript file");
    }
    for (const auto& [name, member] : members) {
      if (!member.deflated) {
        check_crc(member, member.packed);
      } else if (member.size <= kMostInflatedBytes) {
        check_crc(member, inflate_member(member));
      }
    }
  } catch (const formats::Unsound& damage) {
    throw InputError(shown + " is damaged: " + damage.what(), "save or copy it again");
  }
}

}  // namespace ferry
