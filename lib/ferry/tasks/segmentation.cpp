// task: segmentation. Each pixel has one class.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <ferry/ops/pixel_loss.h>
#include <ferry/report/html.h>
#include <ferry/report/mask_folder.h>
#include <ferry/report/overlay.h>
#include <ferry/report/sections.h>
#include <ferry/tasks/mask_writer.h>
#include <ferry/tasks/task_type.h>
#include <ferry/train/sliding_window.h>
#include <ferry/train/task_parts.h>

namespace ferry {
namespace {

// From N x classes x H x W to pixels x classes, which costs nothing in channels-last.
at::Tensor as_rows(const at::Tensor& outputs) {
  return outputs.permute({0, 2, 3, 1}).reshape({-1, outputs.size(1)});
}

// Cross entropy as torch.nn.functional has it, or the focal loss, plus the soft Dice loss.
class PixelLoss {
 public:
  explicit PixelLoss(const LossOptions& options)
      : options_(options), weights_(options.class_weights) {}

  at::Tensor operator()(const Outputs& outputs, const Batch& batch) const {
    return of_sums(sums(outputs, batch));
  }

  at::Tensor sums(const Outputs& outputs, const Batch& batch) const {
    const at::Tensor scores = as_rows(outputs);
    return pixel_loss_sums(scores, batch.targets,
                           {.class_weights = weights_.beside(scores),
                            .label_smoothing = options_.label_smoothing,
                            .focal_gamma = options_.focal_gamma,
                            .with_overlap = options_.dice > 0});
  }

  at::Tensor of_sums(const at::Tensor& sums) const {
    const int64_t classes = sums.size(0) / 2 - 1;
    const std::vector<at::Tensor> parts = sums.split_with_sizes({1, 1, classes, classes});
    // The weight is a constant. Its floor makes the loss 0 where nothing is labelled.
    at::Tensor loss =
        parts[0].div(parts[1].detach().clamp_min(1e-12)).mul(options_.cross_entropy).squeeze();
    if (options_.dice <= 0) return loss;
    // Adding 1 scores a class that is rightly absent as perfect.
    const at::Tensor dice = parts[2].mul(2).add(1).div(parts[3].add(1));
    // With two classes, only the foreground counts.
    const at::Tensor mean = classes == 2 ? dice.select(0, 1) : dice.mean();
    return loss.add(mean.neg().add(1), options_.dice);
  }

 private:
  LossOptions options_;
  DeviceVector weights_;
};

// Its sums: for each class, its pixels that were found, that there are, and that were predicted.
class Overlap final : public SummingMetric, public TileMetric {
 public:
  explicit Overlap(std::vector<std::string> classes) : classes_(std::move(classes)) {}

  void update(const Outputs& outputs, const Batch& batch) override {
    const int64_t classes = outputs.size(1);
    const at::Tensor labels = batch.targets.flatten();
    const at::Tensor ignored = labels.lt(0).logical_or(labels.ge(classes));
    const at::Tensor truth = one_hot_rows(labels, classes);
    const at::Tensor guess =
        one_hot_rows(as_rows(outputs).argmax(1).masked_fill(ignored, -1), classes);
    add(at::stack({truth.logical_and(guess).sum(0), truth.sum(0), guess.sum(0)}));
  }

  // A class that is neither present nor predicted has no score, and counts in no mean.
  Metrics compute() const override {
    const at::Tensor counts = read().to(at::kDouble);
    const at::Tensor shared = counts[0];
    const at::Tensor both = counts[1].add(counts[2]);
    const at::Tensor iou = shared.div(both.sub(shared));
    const at::Tensor dice = shared.mul(2).div(both);
    Metrics metrics{{"miou", iou.nanmean().item<double>()},
                    {"dice", (is_binary() ? dice[1] : dice.nanmean()).item<double>()},
                    {"pixel_accuracy", shared.sum().div(counts[1].sum()).item<double>()}};
    for (int64_t at = 0; at < std::ssize(classes_); ++at) {
      metrics["iou/" + classes_[at]] = iou[at].item<double>();
    }
    return metrics;
  }

  std::string score_name() const override { return is_binary() ? "dice" : "miou"; }

  std::vector<Figure> figures() const override {
    std::vector<Figure> all{{"miou", Better::higher, true, "mIoU"},
                            {"dice", Better::higher, true, "Dice"},
                            {"pixel_accuracy", Better::higher, true, "pixel accuracy"}};
    for (const std::string& name : classes_) all.push_back({"iou/" + name, Better::higher, true});
    return all;
  }

 private:
  bool is_binary() const { return classes_.size() == 2; }

  std::vector<std::string> classes_;
};

// Its notes are `counts`, the confusion matrix as one row; SampleRows of each image's fraction of
// wrong pixels; and under the numbers of a few samples,
// small copies that hold red, green, blue, the label and the prediction of each pixel.
class MaskObserver final : public Observer {
 public:
  MaskObserver(const Samples& samples, size_t classes)
      : loader_(*samples.images),
        errors_(observe_rows(samples, {})),
        classes_(static_cast<int64_t>(classes)),
        example_every_((samples.dataset.size() + kExamples - 1) / kExamples) {}

  void reset() override {
    notes_.clear();
    errors_->reset();
  }

  at::Tensor digest(const Outputs& outputs, const Batch& /*batch*/) override {
    return outputs.argmax(1).to(at::kByte);
  }

  void keep(const at::Tensor& guesses, const Batch& batch) override {
    errors_->keep(count(guesses.flatten(1), batch.targets.flatten(1)), batch);
    const int64_t step = (std::max(guesses.size(1), guesses.size(2)) - 1) / kExampleSide + 1;
    const auto thinned = [&](const at::Tensor& planes) {
      return planes.slice(-1, 0, std::nullopt, step).slice(-2, 0, std::nullopt, step);
    };
    for (int64_t row = 0; row < batch.size(); ++row) {
      const uint32_t sample = loader_.last_samples()[row];
      if (sample % example_every_ != 0) continue;
      const at::Tensor labels = thinned(batch.targets[row]).to(at::kLong);
      const at::Tensor truth = labels.masked_fill(is_ignored(labels), report::kUnlabelled);
      notes_[std::to_string(sample)] =
          at::cat({pixels_of(thinned(batch.inputs[row]), loader_.options()),
                   truth.to(at::kByte).unsqueeze(2), thinned(guesses[row]).unsqueeze(2)},
                  2);
    }
  }

  Notes take() override {
    Notes notes = notes_;
    for (auto& [name, tensor] : notes) tensor = tensor.cpu();
    notes.merge(errors_->take());
    return notes;
  }

 private:
  static constexpr size_t kExamples = 6;
  static constexpr int64_t kExampleSide = 256;
  // Counting takes several int64 tensors, which a large image has no room for.
  static constexpr int64_t kPixelsAtOnce = 1 << 22;

  at::Tensor is_ignored(const at::Tensor& labels) const {
    return labels.lt(0).logical_or(labels.ge(classes_));
  }

  // Takes a row for each image, and returns each one's fraction of wrong pixels.
  at::Tensor count(const at::Tensor& guesses, const at::Tensor& labels) {
    // The last cell takes the pixels that are ignored.
    const int64_t last = classes_ * classes_;
    at::Tensor& counts = notes_["counts"];
    if (!counts.defined())
      counts = at::zeros({1, last + 1}, at::device(loader_.device()).dtype(at::kLong));
    at::Tensor wrong = counts.new_zeros({labels.size(0), 1});
    at::Tensor labelled = wrong;
    const int64_t step = std::max<int64_t>(kPixelsAtOnce / labels.size(0), 1);
    for (int64_t first = 0; first < labels.size(1); first += step) {
      const auto piece = [&](const at::Tensor& whole) {
        return whole.slice(1, first, first + step).to(counts.device(), at::kLong);
      };
      const at::Tensor truth = piece(labels);
      const at::Tensor guess = piece(guesses);
      const at::Tensor ignored = is_ignored(truth);
      const at::Tensor cells =
          truth.mul(classes_).add_(guess).masked_fill_(ignored, last).flatten();
      counts[0].scatter_add_(0, cells, cells.new_ones({1}).expand_as(cells));
      wrong = wrong.add(truth.ne(guess).masked_fill_(ignored, false).sum(1, true));
      labelled = labelled.add(ignored.logical_not().sum(1, true));
    }
    return wrong.div(labelled.clamp_min(1));
  }

  const Loader& loader_;
  std::unique_ptr<Observer> errors_;
  int64_t classes_;
  size_t example_every_;
  Notes notes_;
};

class SegmentationType final : public TaskType {
 public:
  SegmentationType()
      : TaskType({.target = TargetKind::mask,
                  .models = {ModelKind::segmentation},
                  .loss_keys = {"label_smoothing", "class_weights", "balance", "focal_gamma",
                                "dice", "cross_entropy"},
                  .verb = "segmented",
                  .picture_folders = {report::MaskFolder::kMasks, report::MaskFolder::kOverlays}}) {
  }

  Task make(const TaskSetup& setup) const override {
    return segmentation(setup.names, setup.options.loss, setup.options.window);
  }

  std::unique_ptr<Observer> observe(const TaskSetup& setup, Task& task,
                                    const Samples& samples) const override {
    if (tiling_of(task) != nullptr) {
      task.infer.target<SlidingWindow>()->prepare = samples.images->leave_large_images_as_bytes();
    }
    return std::make_unique<MaskObserver>(samples, setup.names.size());
  }

  report::Findings examine(const TaskSetup& setup, const Notes& notes) const override {
    const int64_t classes = std::ssize(setup.names);
    const at::Tensor counts = notes.at("counts").sum(0);
    report::Confusion confusion;
    for (int64_t cell = 0; cell < classes * classes; ++cell) {
      const int64_t count = counts.const_data_ptr<int64_t>()[cell];
      if (count > 0) confusion[{cell / classes, cell % classes}] = count;
    }
    std::vector<report::Example> examples;
    for (const auto& [name, planes] : notes) {
      if (name.find_first_not_of("0123456789") != name.npos) continue;
      const at::Tensor pixels = planes.narrow(2, 0, 3).contiguous();
      examples.push_back({static_cast<uint32_t>(std::stoul(name))});
      for (const int plane : {3, 4}) {
        examples.back().pictures.push_back(
            report::overlay_png(view_of(pixels), span_of(planes.select(2, plane).contiguous())));
      }
    }
    std::ranges::sort(examples, {}, &report::Example::sample);
    report::Findings findings = report::confusion_findings(confusion, setup.names, true);
    findings.sections.push_back(report::masks_section(setup.names, examples));
    return findings;
  }

  std::vector<report::Example::Caption> captions(const TaskSetup& /*setup*/,
                                                 const at::Tensor& row) const override {
    return {{"wrong pixels", report::percent(row.item<double>()), true}};
  }

  at::Tensor average(const std::vector<TaskSetup>& /*setups*/,
                     const at::Tensor& stacked) const override {
    return average_probabilities(stacked);
  }

  std::vector<std::string> columns(const TaskSetup& setup) const override {
    return headings({"mask"}, "share_", setup.names);
  }

  PredictionWriter writer(const PredictionJob& job) const override { return make_mask_writer(job); }
};

}  // namespace

std::shared_ptr<const TaskType> make_segmentation_type() {
  return std::make_shared<SegmentationType>();
}

Task segmentation(const std::vector<std::string>& classes, const LossOptions& options, int window) {
  const PixelLoss loss(options);
  return {.loss = SummedLoss{.of_batch = loss,
                             .sums = std::bind_front(&PixelLoss::sums, loss),
                             .of_sums = std::bind_front(&PixelLoss::of_sums, loss)},
          .metric = std::make_shared<Overlap>(classes),
          .infer = SlidingWindow{.side = window}};
}

}  // namespace ferry
