#include <ferry/base/files.h>
#include <ferry/formats/pth.h>

#include "support/test.h"

namespace ferry {
namespace {
namespace fs = std::filesystem;
using namespace std::string_literals;

const fs::path kFiles = "tests/formats/pth";

std::string refusal_of(const std::string& content) {
  return test::input_error_of([&] { parse_pth(content, "saved.pth"); });
}

// A file of the old format around the instructions of one pickle, with four floats under key "0".
std::string legacy_file(const std::string& pickle) {
  return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N."s + pickle + ".]U\x01" +
         "0a.\x04\0\0\0\0\0\0\0"s + "aaaabbbbccccdddd";
}

// As Python 2 pickled a vector, given its offset, size and stride.
std::string vector_pickle(int offset, int size, int stride) {
  const auto number = [](int value) { return "I" + std::to_string(value) + "\n"; };
  return "ctorch._utils\n_rebuild_tensor\n((U\x07storagectorch\nFloatStorage\nU\x01"s + "0U\x03" +
         "cpuL4L\nNtQ" + number(offset) + number(size) + "\x85" + number(stride) + "\x85tR";
}

std::string python2_dict(const std::string& value) {
  return legacy_file("ccollections\nOrderedDict\n]](U\x01w" + value + "ea\x85R");
}

TEST_CASE("weights are found however PyTorch saved them") {
  const RawTensors expected = read_safetensors(kFiles / "expected.safetensors").tensors;
  int files = 0;
  for (const auto& entry : fs::directory_iterator(kFiles / "good")) {
    INFO(entry.path());
    const RawTensors found = parse_pth(read_file(entry.path()), entry.path()).tensors;
    REQUIRE(found.size() == expected.size());
    for (const auto& [name, tensor] : expected) {
      INFO(name);
      CHECK(found.at(name).dtype == tensor.dtype);
      CHECK(found.at(name).shape == tensor.shape);
      CHECK(found.at(name).bytes == tensor.bytes);
    }
    ++files;
  }
  CHECK(files == 12);
  CHECK_FALSE(fs::exists("made-by-a-pickle"));
  CHECK(parse_pth(read_file(kFiles / "good/checkpoint.pth"), "").metadata.at("entry") == "model");
}

TEST_CASE("a .pth file without usable weights says why") {
  const std::map<std::string, std::string> reasons{
      {"several-models", "several models, such as `generator` and `critic`"},
      {"no-tensors", "no dict of tensors"},
      {"sparse", "sparse"},
      {"complex", "complex"},
      {"expanded", "more than 8 times its size"},
      {"plain-pickle", "torch.save did not write"},
      {"torchscript", "TorchScript"}};
  for (const auto& [name, reason] : reasons) {
    const std::string refusal = refusal_of(read_file(kFiles / "bad" / (name + ".pth")));
    CHECK_CONTAINS(refusal, reason);
    CHECK_CONTAINS(refusal, "saved.pth");
  }
}

TEST_CASE("a flipped bit in a .pth file's weights is noticed") {
  std::string content = read_file(kFiles / "good/plain.pth");
  content.at(content.find(parse_pth(content, "").tensors.at("conv.weight").bytes)) ^= 1;
  CHECK_CONTAINS(refusal_of(content), "checksum");
}

TEST_CASE("a pickled tensor must lie within its storage") {
  CHECK(parse_pth(python2_dict(vector_pickle(1, 2, 2)), "").tensors.at("w").bytes == "bbbbdddd");
  CHECK_CONTAINS(refusal_of(python2_dict(vector_pickle(2, 2, 2))), "outside its storage");
  CHECK_CONTAINS(refusal_of(python2_dict(vector_pickle(0, 5, 1))), "outside its storage");
  CHECK_CONTAINS(refusal_of(python2_dict(vector_pickle(1, 2, -1))), "not a count");
}

TEST_CASE("pickles that are endless, deep or circular are refused") {
  CHECK_CONTAINS(refusal_of("\x80\x02" + std::string(3'000'000, '(')), "2,000,000 instructions");
  const std::string tensor = vector_pickle(0, 1, 1) + "0";
  CHECK_CONTAINS(refusal_of(legacy_file(tensor + "N" + std::string(500'000, '\x85'))), "no dict");
  // A module that is its own child, twice.
  const std::string module =
      "cm\nM\n)\x81q\x01}U\x08_modules}(U\x01"s + "ah\x01U\x01" + "bh\x01usb";
  CHECK_CONTAINS(refusal_of(legacy_file(tensor + module)), "over 512 bytes");
  // A dict that holds itself 2,000 times.
  std::string wide = tensor + "}q\x01(";
  for (int count = 0; count < 2000; ++count) wide += "U\x01kh\x01";
  CHECK_CONTAINS(refusal_of(legacy_file(wide + "u")), "repeats itself");
}

TEST_CASE("a .pth file is told from safetensors by its content") {
  CHECK(looks_like_pth(read_file(kFiles / "good/legacy.pth")));
  CHECK_FALSE(looks_like_pth(read_file(kFiles / "expected.safetensors")));
  CHECK_FALSE(looks_like_pth("\x80\x02\0\0\0\0\0\0{}"s));
}

TEST_CASE("a .pth file that was cut short is refused") {
  for (const char* name : {"plain.pth", "legacy.pth"}) {
    const std::string whole = read_file(kFiles / "good" / name);
    for (size_t size = 0; size < whole.size(); size += 7) {
      INFO(name << " cut to " << size);
      REQUIRE_FALSE(refusal_of(whole.substr(0, size)).empty());
    }
  }
}

}  // namespace
}  // namespace ferry
