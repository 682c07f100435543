#include <ATen/ops/conv2d.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include <ferry/tensor/state.h>
#include <ferry/train/sliding_window.h>
#include <ferry/train/task.h>
#include <ferry/train/validator.h>

#include "support/python.h"
#include "train/listed_batches.h"

using namespace ferry;
using test::in_batches;
using test::ListedBatches;

namespace {

// A module with no weights, which leaves its work to a function.
struct Weightless {
  struct NoTensors {
    NamedTensors pairs() const { return {}; }
  };
  struct Part {
    std::string key() const { return {}; }
    Weightless* value() const { return nullptr; }
  };

  NoTensors named_parameters() const { return {}; }
  NoTensors named_buffers() const { return {}; }
  std::vector<Part> named_modules(const char*, bool) const { return {}; }
  void train(bool) {}
};

template <class Forward>
Model model_that(Forward forward) {
  return {std::make_shared<Weightless>(),
          [=](const Batch& batch) { return forward(batch.inputs); }};
}

// Its zero padding makes each square's scores differ near the edges, so the averaging shows.
Model convolution_to(int64_t classes) {
  const at::Tensor weight = at::randn({classes, 3, 5, 5});
  return model_that([=](const at::Tensor& images) { return at::conv2d(images, weight, {}, 1, 2); });
}

// The plain way, with sums for the whole image. Squares of 16 start at these rows and columns.
at::Tensor average_of_squares(const Model& model, const at::Tensor& images,
                              const std::vector<int64_t>& tops, const std::vector<int64_t>& lefts) {
  const at::Tensor sums = model.forward(images).zero_();
  const at::Tensor visits = at::zeros(sums.sizes());
  for (const int64_t top : tops) {
    for (const int64_t left : lefts) {
      const Tile square{top, left, 16, 16};
      square.part_of(sums).add_(model.forward(square.part_of(images)));
      square.part_of(visits).add_(1);
    }
  }
  return sums.div(visits);
}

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
  metric->reset();
  metric->update(scores, {.targets = batch.targets.masked_fill(batch.targets.lt(0), 255)});
  CHECK(metric->compute().at("miou") == metrics.at("miou"));

  const at::Tensor rows = scores.select(3, 0).select(2, 0);
  CHECK(classification({.class_weights = weights})
            .loss(rows, {.targets = part("first")})
            .allclose(part("classified"), 1e-12));
  CHECK(classification({.label_smoothing = 0.1})
            .loss(rows, {{}, part("first"), part("second"), part("share")})
            .allclose(part("mixed"), 1e-12));
  const Batch mixed{{}, part("first"), part("second"), part("share")};
  CHECK(classification({.class_weights = weights})
            .loss(rows, mixed)
            .allclose(part("mixed_weighted"), 1e-12));
  CHECK(classification({.class_weights = {9, 9, 9, 9}})
            .loss(rows, mixed)
            .allclose(classification().loss(rows, mixed), 1e-12));
}

TEST_CASE("an ignored sample does not count in a mixed batch") {
  const at::Tensor scores = at::randn({3, 4}, at::kDouble);
  const Batch all{{},
                  at::tensor({0, 1, -100}, at::kLong),
                  at::tensor({2, 3, -100}, at::kLong),
                  at::tensor({0.25, 0.5, 0.5})};
  const Batch counted{{},
                      all.targets.slice(0, 0, 2),
                      all.mixed_targets.slice(0, 0, 2),
                      all.mixed_share.slice(0, 0, 2)};
  const Loss loss = classification().loss;
  CHECK(loss(scores, all).allclose(loss(scores.slice(0, 0, 2), counted), 1e-12));
}

TEST_CASE("sliding windows average the squares of an image of any size") {
  using Axis = std::pair<int64_t, std::vector<int64_t>>;
  const Axis rows = GENERATE(Axis{5, {0}}, Axis{16, {0}}, Axis{17, {0, 1}}, Axis{29, {0, 6, 13}});
  const Axis columns = GENERATE(Axis{16, {0}}, Axis{41, {0, 8, 16, 25}}, Axis{30, {0, 7, 14}});
  const Model model = convolution_to(4);
  const at::Tensor images = at::randn({2, 3, rows.first, columns.first});
  CHECK(SlidingWindow{16}(model, {images})
            .allclose(average_of_squares(model, images, rows.second, columns.second), 1e-5, 1e-5));
}

TEST_CASE("sliding windows keep a model's further outputs for each pixel") {
  const Model model = model_that([](const at::Tensor& images) {
    return std::vector{images.mul(2), images.sum(), images.narrow(1, 0, 1).neg()};
  });
  const at::Tensor images = at::randn({2, 3, 20, 41});
  const Outputs outputs = segmentation({}, {}, 16).infer(model, {images});
  CHECK(outputs.allclose(images.mul(2)));
  REQUIRE(outputs.more.size() == 2);
  CHECK(!outputs.more[0].defined());
  CHECK(outputs.more[1].allclose(images.narrow(1, 0, 1).neg()));
}

TEST_CASE("val_loss is the loss of the whole split, in batches of any size") {
  const int64_t batch_size = GENERATE(1, 4, 10);
  const LossOptions options{.label_smoothing = 0.1, .class_weights = {1, 9, 0.2}};
  const at::Tensor scores = at::randn({10, 3}, at::kDouble);
  const at::Tensor targets = at::randint(3, {10}, at::kLong);
  ListedBatches batches = in_batches(scores, targets, batch_size);
  const Model identity = model_that([](const at::Tensor& inputs) { return inputs; });
  CHECK(Validator(identity, classification(options), {}).run(batches).at("val_loss") ==
        Approx(classification(options).loss(scores, {scores, targets}).item<double>()));
}

TEST_CASE("validation in tiles gives the figures of whole images") {
  const int64_t batch_size = GENERATE(1, 3);
  const Model model = convolution_to(3);
  const Batch all{at::randn({3, 3, 29, 41}), at::randint(-1, 3, {3, 29, 41}, at::kLong)};
  Task task = segmentation({"a", "b", "c"}, {.class_weights = {1, 9, 0.2}, .dice = 0.5}, 16);
  REQUIRE(tiling_of(task) != nullptr);
  ListedBatches batches = in_batches(all.inputs, all.targets, batch_size);
  const Metrics tiled = Validator(model, task, {}).run(batches);

  // A user's loss may need whole images, so it gets them.
  task.loss = [inner = task.loss](const Outputs& outputs, const Batch& batch) {
    CHECK(outputs.size(3) == 41);
    return inner(outputs, batch);
  };
  ListedBatches at_once({all}, 1);
  for (const auto& [name, value] : Validator(model, task, {}).run(at_once)) {
    CAPTURE(name);
    CHECK(tiled.at(name) == Approx(value).epsilon(1e-5));
  }
}
