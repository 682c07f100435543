// usage: loader_batches ROOT RESULTS DEVICE [KEY VALUE]...
//
// Writes the batches of the C++ Loader's second epoch.
#include <ferry/base/program.h>
#include <ferry/config/keys.h>
#include <ferry/config/read_flat.h>
#include <ferry/data/source.h>
#include <ferry/loader/loader.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {

int write_batches(const std::vector<std::string>& words) {
  std::map<std::string, std::string> flat;
  for (size_t at = 3; at + 1 < words.size(); at += 2) flat[words[at]] = words[at + 1];
  SourceOptions wanted{.root = words.at(0), .val_fraction = 0};
  wanted.masks = flat.erase("task") > 0;
  LoaderOptions options;
  read_flat(flat, "the arguments", [&](Keys& keys) {
    keys.section("data", [&](Keys& data) { declare(data, options); });
    keys.section("augment", [&](Keys& augment) { declare(augment, options.augment); });
  });
  Loader loader(open_source(wanted).train, options, Split::training, at::Device(words.at(2)));
  RawTensors results;
  int number = 0;
  for (const Batch& batch : loader.epoch(1)) {
    results.merge(
        snapshot({{"inputs", batch.inputs}, {"targets", batch.targets}}, std::to_string(number++)));
  }
  write_safetensors(words[1], {results});
  return 0;
}

}  // namespace
}  // namespace ferry

int main(int count, char** words) {
  return ferry::run_program([&] { return ferry::write_batches({words + 1, words + count}); });
}
