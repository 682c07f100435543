#include <ferry/doctor/detail/wsl_file.h>

#include "support/test.h"

using namespace ferry::doctor;

TEST_CASE("a size is a whole number and an upper-case unit") {
  CHECK(parse_wsl_size("16GB") == uint64_t{16} << 30);
  CHECK(parse_wsl_size("512M") == uint64_t{512} << 20);
  CHECK(parse_wsl_size("16") == 16U);
  CHECK(parse_wsl_size("16B") == 16U);
  for (const char* rejected :
       {"16gb", "16 GB", "1.5GB", "16GiB", "", "GB", "-1GB", "99999999999TB"}) {
    INFO(rejected);
    CHECK_FALSE(parse_wsl_size(rejected));
  }
}

TEST_CASE("a rejected size is respelt as it was meant") {
  CHECK(respell_wsl_size("16 gib") == "16GB");
  CHECK(respell_wsl_size("1,5G") == "1536MB");
  CHECK(respell_wsl_size("8192mb") == "8GB");
  CHECK_FALSE(respell_wsl_size("50%"));
  CHECK_FALSE(respell_wsl_size("nan"));
  CHECK_FALSE(respell_wsl_size("999999999 t"));
}

TEST_CASE(".wslconfig is read in each encoding that Windows saves") {
  const std::string plain = "[wsl2]\r\nmemory=8GB\r\n";
  std::string wide = "\xFF\xFE";
  for (const char letter : plain) wide += {letter, '\0'};
  for (const std::string& bytes : {plain, "\xEF\xBB\xBF" + plain, wide}) {
    const WslFile file = parse_wsl_file(bytes, WslFileKind::wslconfig);
    CHECK(file.malformed.empty());
    CHECK(file.value("wsl2", "memory") == "8GB");
  }
}

TEST_CASE("a byte-order mark voids wsl.conf") {
  const WslFile file =
      parse_wsl_file("\xEF\xBB\xBF[boot]\n[gpu]\nenabled=false\n", WslFileKind::wsl_conf);
  REQUIRE(file.malformed.size() == 1);
  CHECK_CONTAINS(file.malformed[0].remedy, "byte-order mark");
  CHECK_FALSE(file.value("gpu", "enabled"));
}

TEST_CASE("values follow WSL's rules for comments, quotes, escapes and repeats") {
  const WslFile file = parse_wsl_file(R"([a] # comment
one = 1 # comment
ONE = 2
two = 2 ; not a comment
three = "x # y"
four = C:\\a\\
five = a\
b
[
)",
                                      WslFileKind::wslconfig);
  CHECK(file.value("A", "one") == "1");
  CHECK(file.value("a", "two") == "2 ; not a comment");
  CHECK(file.value("a", "three") == "x # y");
  CHECK(file.value("a", "four") == R"(C:\a\)");
  CHECK(file.value("a", "five") == "ab");
  REQUIRE(file.malformed.size() == 1);
  CHECK(file.malformed[0].line == 9);
}
