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
  keys.add("lr_factors", entries);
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
  keys.add("label_smoothing", options.label_smoothing, Range::fraction());
  keys.add("class_weights", options.class_weights, Range::at_least(0));
  keys.add("focal_gamma", options.focal_gamma, Range::at_least(0));
  keys.add("cross_entropy", options.cross_entropy, Range::at_least(0));
  keys.add("dice", options.dice, Range::at_least(0));
  if (options.cross_entropy == 0 && options.dice == 0) {
    keys.reject("cross_entropy", "and `loss.dice` are both 0", "set one of them to 1");
  }
  if (options.focal_gamma > 0 && options.label_smoothing > 0) {
    keys.reject("focal_gamma", "does not go with label smoothing", "set loss.label_smoothing=0");
  }
}

void declare(Keys& keys, OptimizerOptions& options) {
  keys.choose("name", options.kind, {{"sgd", OptimizerKind::sgd}, {"adamw", OptimizerKind::adamw}});
  keys.with(detail::kMayChange).add("lr", options.lr, Range::at_least(0));
  declare_lr_factors(keys, options.lr_factors);
  keys.with(detail::kMayChange).add("weight_decay", options.weight_decay, Range::at_least(0));
  keys.add("decay_norms_and_biases", options.decay_norms_and_biases);
  keys.add("no_decay", options.no_decay);
  keys.add("momentum", options.momentum, Range::fraction());
  keys.add("nesterov", options.nesterov);
  keys.add("beta1", options.beta1, Range::fraction());
  keys.add("beta2", options.beta2, Range::fraction());
  keys.add("eps", options.eps, Range::above(0));
  keys.with(detail::kMayChange).add("clip_norm", options.clip_norm, Range::at_least(0));
  keys.add("ema", options.ema, Range::fraction());
  if (options.kind == OptimizerKind::sgd && options.nesterov && options.momentum == 0) {
    keys.reject("momentum", "cannot be 0 while `optimizer.nesterov` is true",
                "set optimizer.nesterov=false too");
  }
}

void declare(Keys& keys, ScheduleOptions& options) {
  keys.choose("name", options.kind,
              {{"constant", ScheduleKind::constant},
               {"cosine", ScheduleKind::cosine},
               {"step", ScheduleKind::step},
               {"poly", ScheduleKind::poly},
               {"one_cycle", ScheduleKind::one_cycle}});
  keys.add("warmup_epochs", options.warmup_epochs, Range::between(0, 1e6));
  keys.add("final_factor", options.final_factor, Range::between(0, 1));
  keys.add("milestones", options.milestones, Range::between(0, 1e6));
  keys.add("gamma", options.gamma, Range::above(0));
  keys.add("power", options.power, Range::above(0));
  keys.add("rise", options.rise, Range{0, 1, false, false});
  if (options.kind == ScheduleKind::one_cycle && options.warmup_epochs > 0) {
    keys.reject("warmup_epochs", "does not go with one_cycle, which has its own warm-up",
                "set schedule.rise instead, or schedule.name=cosine");
  }
}

void declare(Keys& keys, TrainOptions& options) {
  keys.with(detail::kHarmless | detail::kFromData)
      .add("epochs", options.epochs, Range::between(1, 1e6));
  keys.with(detail::kHarmless).add("max_steps", options.max_steps, Range::at_least(0));
  keys.with(detail::kHarmless).add("patience", options.patience, Range::at_least(0));
  keys.add("best_metric", options.best_metric);
  keys.add("accumulate", options.accumulate, Range::between(1, 1024));
  std::vector<std::pair<std::string, Precision>> precisions;
  for (const Precision precision :
       {Precision::automatic, Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16}) {
    precisions.emplace_back(name_of(precision), precision);
  }
  keys.with(detail::kMayChange).choose("precision", options.precision, precisions);
  keys.with(detail::kHarmless).add("cuda_graph", options.cuda_graph);
  keys.with(detail::kHarmless).add("split_batches", options.split_batches);
  keys.with(detail::kMayChange).add("deterministic", options.deterministic);
  keys.with(detail::kHarmless)
      .add("checkpoint_every_steps", options.checkpoint_every_steps, Range::at_least(0));
  keys.with(detail::kHarmless)
      .add("checkpoint_every_minutes", options.checkpoint_every_minutes, Range::at_least(0));
}

}  // namespace ferry
