#include <ferry/net/hub.h>
#include <ferry/weights/detail/weight_match.h>

#include "support/test.h"

namespace ferry::detail {
namespace {
using Names = std::vector<std::string>;
using Wanted = std::vector<WantedTensor>;

Wanted trunk(const std::string& prefix = "") {
  return {{prefix + "conv1.weight", {8, 3, 7, 7}},
          {prefix + "bn1.weight", {8}},
          {prefix + "bn1.num_batches_tracked", {}},
          {prefix + "layer1.0.conv1.weight", {8, 8, 3, 3}}};
}

Wanted operator+(Wanted first, const Wanted& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Wanted classifier(int64_t classes, const std::string& prefix = "") {
  return trunk(prefix) +
         Wanted{{prefix + "fc.weight", {classes, 8}}, {prefix + "fc.bias", {classes}}};
}

WeightMatch match(const Wanted& model, const Wanted& file, const std::string& head = "fc.weight") {
  RawTensors saved;
  for (const WantedTensor& tensor : file) saved[tensor.name] = {"F32", tensor.shape};
  return match_weights(model, head, saved, "saved.pth");
}

std::string refusal(const Wanted& model, const Wanted& file) {
  return test::input_error_of([&] { match(model, file); });
}

TEST_CASE("the prefixes of wrappers are seen through") {
  const std::string prefix = GENERATE("", "module.", "_orig_mod.", "_orig_mod.module.", "model.",
                                      "net._orig_mod.backbone.");
  const WeightMatch found = match(classifier(5), classifier(5, prefix));
  CHECK(found.tensors.size() == 6);
  CHECK(found.new_parts.empty());
  CHECK(found.unused_parts.empty());
}

TEST_CASE("what lies beside the model in a state dict is named as unused") {
  const Wanted file =
      classifier(5, "model.") + classifier(5, "ema_model.") + Wanted{{"loss.weight", {5}}};
  CHECK(match(classifier(5), file).unused_parts == Names{"ema_model", "loss"});
}

TEST_CASE("the head is new where the file has other classes, another head or none") {
  for (const Wanted& file :
       {classifier(1000), trunk(), trunk() + Wanted{{"fc.1.weight", {5, 8}}}}) {
    const WeightMatch found = match(classifier(5), file);
    CHECK(found.new_parts == Names{"fc"});
    CHECK(found.tensors.size() == 4);
  }
}

TEST_CASE("a segmenter takes a classifier's weights for its encoder") {
  const std::string prefix = GENERATE("", "backbone.");
  const Wanted model =
      trunk(prefix) + Wanted{{"decoder.0.weight", {8, 8, 3, 3}}, {"head.weight", {2, 8, 1, 1}}};
  const WeightMatch found = match(model, classifier(1000), "head.weight");
  CHECK(found.tensors.size() == 4);
  CHECK(found.new_parts == Names{"decoder", "head"});
  CHECK(found.unused_parts == Names{"fc"});
}

TEST_CASE("old files need no batch counters") {
  Wanted file = classifier(5);
  file.erase(file.begin() + 2);
  CHECK(match(classifier(5), file).tensors.size() == 5);
}

TEST_CASE("any other misfit is refused, with the tensor and the fix") {
  const Wanted deeper = classifier(5) + Wanted{{"layer1.1.conv1.weight", {8, 8, 3, 3}}};
  CHECK_CONTAINS(refusal(classifier(5), deeper), "no place for layer1.1.conv1.weight");
  CHECK_CONTAINS(refusal(deeper, classifier(5)), "they lack layer1.1.conv1.weight");
  CHECK_CONTAINS(refusal(classifier(5), {{"vit.cls_token", {1}}}), "names such as vit.cls_token");
  CHECK_CONTAINS(refusal(classifier(5), {}), "saved.pth holds no tensors");
  CHECK_CONTAINS(refusal(classifier(5), trunk() + Wanted{{"fc.weight", {5, 32}}}),
                 "fc.weight is 5 x 32 in the file and 5 x 8 in the model");
  Wanted other = classifier(5);
  other[0].shape = {8, 4, 7, 7};
  CHECK(match(other, classifier(5)).tensors.size() == 6);
  CHECK_CONTAINS(refusal(classifier(5), other), "data.channels=4");
  other[0].shape = {8, 3, 3, 3};
  CHECK_CONTAINS(refusal(other, classifier(5)), "model.stem");
}

TEST_CASE("a hub id is told from a path") {
  for (const char* id : {"timm/resnet18.a1_in1k", "a/b@v1.0"}) CHECK(is_hub_id(id));
  for (const char* path : {"", "resnet18", "weights/best.pth", "a/b/c", "/a", "../a", "a/..",
                           "a/b@", "a/b@../c", "a b/c", "C:/a", "a/b?c"}) {
    INFO(path);
    CHECK_FALSE(is_hub_id(path));
  }
}

}  // namespace
}  // namespace ferry::detail
