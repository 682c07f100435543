#include <ATen/ops/randn.h>

#include <ferry/tensor/state.h>
#include <ferry/train/sliding_window.h>
#include <ferry/train/task.h>

// libtorch has a CHECK of its own.
#undef CHECK
#include "support/python.h"

using namespace ferry;

namespace {

// Doubles its input, so that any way of tiling it gives the same result.
struct Doubler {
  struct NoTensors {
    NamedTensors pairs() const { return {}; }
  };
  struct Part {
    std::string key() const { return {}; }
    Doubler* value() const { return nullptr; }
  };

  at::Tensor forward(const at::Tensor& images) {
    largest = std::max({largest, images.size(2), images.size(3)});
    return images.mul(2);
  }
  NoTensors named_parameters() const { return {}; }
  NoTensors named_buffers() const { return {}; }
  std::vector<Part> named_modules(const char*, bool) const { return {}; }
  void train(bool) {}

  int64_t largest = 0;
};

}  // namespace

TEST_CASE("losses and scores are PyTorch's") {
  SKIP_WITHOUT_PYTHON();
  const test::TempDir folder;
  REQUIRE(test::run_python({"tests/train/task_reference.py", folder / "r"}));
  const RawTensors reference = read_safetensors(folder / "r").tensors;
  const auto part = [&](const char* name) { return tensor_of(reference.at(name)); };
  const std::vector<std::string> classes{"a", "b", "c", "absent"};
  const std::vector<double> weights{1, 2, 0.5, 3};
  const at::Tensor scores = part("scores");
  const Batch batch{.targets = part("masks")};
  const auto gives = [&](const LossOptions& options, const char* name) {
    return segmentation(classes, options).loss(scores, batch).allclose(part(name), 1e-12);
  };
  CHECK(gives({.label_smoothing = 0.1, .class_weights = weights}, "weighted"));
  CHECK(gives({.focal_gamma = 2}, "focal"));
  CHECK(gives({.cross_entropy = 0.5, .dice = 2}, "with_dice"));
  CHECK(segmentation(classes).loss(scores, {.targets = part("masks").fill_(-100)}).item<double>() ==
        0);

  // Image by image, to show that the scores are of the whole split.
  const std::shared_ptr<Metric> metric = segmentation(classes).metric;
  for (int at = 0; at < 3; ++at) {
    metric->update(scores.narrow(0, at, 1), {.targets = batch.targets.narrow(0, at, 1)});
  }
  const Metrics metrics = metric->compute();
  CHECK(metrics.at("iou/b") == Approx(part("iou")[1].item<double>()));
  CHECK(metrics.at("miou") == Approx(part("iou").narrow(0, 0, 3).mean().item<double>()));
  CHECK(std::isnan(metrics.at("iou/absent")));

  const at::Tensor rows = scores.select(3, 0).select(2, 0);
  CHECK(classification({.class_weights = weights})
            .loss(rows, {.targets = part("first")})
            .allclose(part("classified"), 1e-12));
  CHECK(classification({.label_smoothing = 0.1})
            .loss(rows, {{}, part("first"), part("second"), part("share")})
            .allclose(part("mixed"), 1e-12));
}

TEST_CASE("sliding windows cover an image of any size") {
  const auto doubler = std::make_shared<Doubler>();
  const at::Tensor images = at::randn({2, 3, GENERATE(5, 16, 17), GENERATE(16, 41)});
  CHECK(segment_in_windows(doubler, images, 16).allclose(images.mul(2)));
  CHECK(doubler->largest == 16);
}
