#include <ferry/run/options.h>

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include <ferry/base/text.h>
#include <ferry/config/keys.h>

namespace ferry {
namespace {

// A list of name=factor, because the dots in a layer's name would make it a section.
void declare_lr_factors(Keys& keys, std::map<std::string, double>& factors) {
  std::vector<std::string> entries;
  entries.reserve(factors.size());
  for (const auto& [name, factor] : factors) entries.push_back(fmt::format("{}={}", name, factor));
  keys.about("Multiplies the learning rate of layers, as in [fc=10, layer1=0.1].")
      .add("lr_factors", entries);
  factors.clear();
  for (const std::string& entry : entries) {
    const std::vector<std::string_view> sides = split(entry, '=');
    const std::string_view number = trim(sides.back());
    double factor = -1;
    const char* end = std::from_chars(number.begin(), number.end(), factor).ptr;
    if (sides.size() != 2 || end != number.end() || !std::isfinite(factor) || factor < 0) {
      return keys.reject("lr_factors", fmt::format("cannot hold `{}`", entry),
                         "write it as [fc=10, layer1=0.1]");
    }
    factors[std::string(trim(sides.front()))] = factor;
  }
}

}  // namespace

OptimizerOptions with_defaults(OptimizerOptions options) {
  const bool sgd = options.kind == OptimizerKind::sgd;
  options.lr = options.lr.value_or(sgd ? 0.05 : 1e-3);
  options.weight_decay = options.weight_decay.value_or(sgd ? 5e-4 : 0.05);
  return options;
}

const char* name_of(Precision precision) {
  constexpr std::array kNames{"auto", "fp32", "tf32", "fp16", "bf16"};
  return kNames.at(static_cast<size_t>(precision));
}

void declare(Keys& keys, LossOptions& options) {
  keys.about("As in PyTorch's cross_entropy.")
      .add("label_smoothing", options.label_smoothing, Range::fraction());
  keys.about("A weight for each class.")
      .add("class_weights", options.class_weights, Range::at_least(0));
  keys.about("Segmentation: the focal loss's exponent; 0 for cross entropy.")
      .add("focal_gamma", options.focal_gamma, Range::at_least(0));
  keys.about("Segmentation: the weight of cross entropy.")
      .add("cross_entropy", options.cross_entropy, Range::at_least(0));
  keys.about("Segmentation: the weight of the soft Dice loss.")
      .add("dice", options.dice, Range::at_least(0));
  if (options.cross_entropy == 0 && options.dice == 0) {
    keys.reject("cross_entropy", "and `loss.dice` are both 0", "set one of them to 1");
  }
  if (options.focal_gamma > 0 && options.label_smoothing > 0) {
    keys.reject("focal_gamma", "does not go with label smoothing", "set loss.label_smoothing=0");
  }
}

void declare(Keys& keys, OptimizerOptions& options) {
  keys.about("The optimizer.")
      .choose("name", options.kind, {{"sgd", OptimizerKind::sgd}, {"adamw", OptimizerKind::adamw}});
  keys.with(detail::kMayChange)
      .about("The learning rate. auto is 0.05 for SGD and 0.001 for AdamW.")
      .add("lr", options.lr, Range::at_least(0));
  declare_lr_factors(keys, options.lr_factors);
  keys.with(detail::kMayChange)
      .about("auto is 0.0005 for SGD and 0.05 for AdamW.")
      .add("weight_decay", options.weight_decay, Range::at_least(0));
  keys.about("Whether biases and normalisation layers get weight decay.")
      .add("decay_norms_and_biases", options.decay_norms_and_biases);
  keys.about("Layers that get no weight decay.").add("no_decay", options.no_decay);
  keys.about("SGD's momentum.").add("momentum", options.momentum, Range::fraction());
  keys.about("Whether SGD uses Nesterov momentum.").add("nesterov", options.nesterov);
  keys.about("AdamW's decay of the mean gradient.").add("beta1", options.beta1, Range::fraction());
  keys.about("AdamW's decay of the mean squared gradient.")
      .add("beta2", options.beta2, Range::fraction());
  keys.about("AdamW's epsilon.").add("eps", options.eps, Range::above(0));
  keys.with(detail::kMayChange)
      .about("The largest norm of all gradients; 0 for no limit.")
      .add("clip_norm", options.clip_norm, Range::at_least(0));
  keys.about("The decay of a moving average of the weights; 0 for none.")
      .add("ema", options.ema, Range::fraction());
  if (options.kind == OptimizerKind::sgd && options.nesterov && options.momentum == 0) {
    keys.reject("momentum", "cannot be 0 while `optimizer.nesterov` is true",
                "set optimizer.nesterov=false too");
  }
}

void declare(Keys& keys, ScheduleOptions& options) {
  keys.about("How the learning rate changes.")
      .choose("name", options.kind,
              {{"constant", ScheduleKind::constant},
               {"cosine", ScheduleKind::cosine},
               {"step", ScheduleKind::step},
               {"poly", ScheduleKind::poly},
               {"one_cycle", ScheduleKind::one_cycle}});
  keys.about("The epochs of linear warm-up.")
      .add("warmup_epochs", options.warmup_epochs, Range::between(0, 1e6));
  keys.about("Where cosine and poly end, as a fraction of the learning rate.")
      .add("final_factor", options.final_factor, Range::between(0, 1));
  keys.about("The epochs after which step lowers the learning rate.")
      .add("milestones", options.milestones, Range::between(0, 1e6));
  keys.about("The factor by which step lowers the learning rate.")
      .add("gamma", options.gamma, Range::above(0));
  keys.about("The exponent of poly.").add("power", options.power, Range::above(0));
  keys.about("The fraction of the run in which one_cycle rises.")
      .add("rise", options.rise, Range{0, 1, false, false});
  if (options.kind == ScheduleKind::one_cycle && options.warmup_epochs > 0) {
    keys.reject("warmup_epochs", "does not go with one_cycle, which has its own warm-up",
                "set schedule.rise instead, or schedule.name=cosine");
  }
}

void declare(Keys& keys, TrainOptions& options) {
  keys.with(detail::kHarmless | detail::kFromData)
      .about("The number of epochs. auto suits the model and the data.")
      .add("epochs", options.epochs, Range::between(1, 1e6));
  keys.with(detail::kHarmless)
      .about("Stops after this many steps; 0 for no limit.")
      .add("max_steps", options.max_steps, Range::at_least(0));
  keys.with(detail::kHarmless)
      .about("Stops after this many epochs without a better score; 0 for never.")
      .add("patience", options.patience, Range::at_least(0));
  keys.about("The validation metric that marks the best epoch.")
      .add("best_metric", options.best_metric);
  keys.about("The batches averaged into each step.")
      .add("accumulate", options.accumulate, Range::between(1, 1024));
  std::vector<std::pair<std::string, Precision>> precisions;
  for (const Precision precision :
       {Precision::automatic, Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16}) {
    precisions.emplace_back(name_of(precision), precision);
  }
  keys.with(detail::kMayChange)
      .about("auto is fp16 on a GPU with tensor cores, and fp32 elsewhere.")
      .choose("precision", options.precision, precisions);
  keys.with(detail::kHarmless)
      .about("Runs each step as one CUDA graph.")
      .add("cuda_graph", options.cuda_graph);
  keys.with(detail::kHarmless)
      .about("Splits a batch that does not fit in GPU memory into parts.")
      .add("split_batches", options.split_batches);
  keys.with(detail::kMayChange)
      .about("Uses only GPU kernels that repeat bit for bit.")
      .add("deterministic", options.deterministic);
  keys.with(detail::kHarmless)
      .about("The steps between checkpoints; 0 for no limit.")
      .add("checkpoint_every_steps", options.checkpoint_every_steps, Range::at_least(0));
  keys.with(detail::kHarmless)
      .about("The minutes between checkpoints; 0 for no limit.")
      .add("checkpoint_every_minutes", options.checkpoint_every_minutes, Range::at_least(0));
}

}  // namespace ferry
