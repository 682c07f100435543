#include <ferry/doctor/detail/fields.h>
#include <ferry/doctor/detail/versions.h>
#include <ferry/doctor/detail/wsl_file.h>

#include "target.h"

namespace ferry::fuzz {
using namespace doctor;
using namespace std::string_literals;

namespace {

void check_value(const std::string& value) {
  parse_wsl_size(value);
  parse_wsl_boolean(value);
  if (const auto advice = respell_wsl_size(value)) {
    require(parse_wsl_size(*advice).has_value(), "WSL takes the size that the doctor advises");
  }
  if (const auto version = Version::parse(value)) {
    require(Version::parse(version->text()) == version, "a version reads back the same");
  }
}

}  // namespace

std::vector<std::string> seeds() {
  return {"[wsl2] # note\r\nmemory=12GB\r\nswap = 1,5 tb\r\nkernel=\"C:\\\\a #b\"\r\nvirtiofs=true",
          "[automount]\noptions=metadata,\\\n  uid=1000\n; no\n[gpu\nenabled=0\ncuda=13.0.2+x\n",
          "[a]\nhuge=999999999 t\nversion=1.3000000000\n", "\xFF\xFE[\0a\0]\0\n\0b\0=\0\x31\0"s};
}

void check(std::string_view input) {
  for (const WslFileKind kind : {WslFileKind::wslconfig, WslFileKind::wsl_conf}) {
    const WslFile file = parse_wsl_file(input, kind);
    int line = 0;
    for (const WslSetting& setting : file.settings) {
      require(setting.line > line && !setting.name.empty(), "a setting has a line and a name");
      line = setting.line;
      check_value(setting.value);
    }
    for (const MalformedLine& malformed : file.malformed) {
      require(!malformed.remedy.empty(), "a malformed line has a remedy");
    }
  }
  const Fields fields(input);
  require(Fields(fields.to_text()).values() == fields.values(), "fields read back the same");
}

}  // namespace ferry::fuzz
