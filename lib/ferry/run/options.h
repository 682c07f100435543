// The options of a training run. They live below libtorch so that configs are checked without it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ferry {

class Keys;

struct LossOptions {
  double label_smoothing = 0;
  /// One for each class; empty weighs them equally. For tags, each weighs the images that have it.
  std::vector<double> class_weights;
  /// For segmentation only. Above 0, cross entropy becomes the focal loss with this exponent.
  double focal_gamma = 0;
  /// For segmentation only: the loss is these multiples of cross entropy and of the Dice loss.
  double cross_entropy = 1;
  double dice = 0;
};

enum class OptimizerKind { sgd, adamw };

struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::sgd;
  /// Unset: 0.05 for SGD and 0.001 for AdamW.
  std::optional<double> lr;
  /// Unset: 0.0005 for SGD and 0.05 for AdamW.
  std::optional<double> weight_decay;
  /// If false, biases and normalisation layers get no weight decay.
  bool decay_norms_and_biases = true;
  /// Multiplies the rate of the parameters under a name, such as {"fc", 10}. The longest wins.
  std::map<std::string, double> lr_factors;
  /// SGD only.
  double momentum = 0.9;
  bool nesterov = false;
  /// AdamW only.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  /// The most that the norm of all gradients together may be; 0 for no limit.
  double clip_norm = 0;
  /// The decay of a moving average of the weights; 0 keeps none.
  double ema = 0;
  /// The parameters under these names get no weight decay.
  std::vector<std::string> no_decay;
};

/// With `lr` and `weight_decay` set.
OptimizerOptions with_defaults(OptimizerOptions options);

enum class ScheduleKind { constant, cosine, step, poly, one_cycle };

struct ScheduleOptions {
  ScheduleKind kind = ScheduleKind::cosine;
  /// A linear rise before any schedule but one_cycle, which has its own.
  double warmup_epochs = 0;
  /// Where cosine and poly end, as a share of the full rate.
  double final_factor = 0;
  /// step multiplies the rate by `gamma` after each of these epochs. Empty: after each third.
  std::vector<double> milestones;
  double gamma = 0.1;
  /// The exponent of poly.
  double power = 0.9;
  /// The share of the run in which one_cycle rises.
  double rise = 0.3;
};

enum class Precision { automatic, fp32, tf32, fp16, bf16 };

/// As a config spells it.
const char* name_of(Precision precision);

struct TrainOptions {
  /// Unset: an Experiment fits it to the data, and a Trainer runs one.
  std::optional<int64_t> epochs;
  /// Stops early, leaving the schedule as it is; 0 for no limit.
  int64_t max_steps = 0;
  /// Stops after this many epochs without a better validation score; 0 never does.
  int64_t patience = 0;
  /// Batches whose gradients are averaged into each step.
  int accumulate = 1;
  Precision precision = Precision::automatic;
  /// A CUDA graph silently freezes whatever the host computed while it was captured. So unset, it
  /// is off in a Trainer, and on in an Experiment only for a built-in model and loss.
  std::optional<bool> cuda_graph;
  /// Only GPU kernels that repeat bit for bit.
  bool deterministic = false;
  /// 0 turns either off.
  int64_t checkpoint_every_steps = 0;
  double checkpoint_every_minutes = 2;
  ScheduleOptions schedule;
  /// Where a Trainer keeps its log, metrics, checkpoints and weights. Empty: nowhere.
  std::string run_dir;
  /// Carries on from the newest checkpoint there, if there is one.
  bool resume = false;
  /// The validation figure that marks the best epoch, such as "val_macro_f1"; "auto" for the
  /// metric's own score.
  std::string best_metric = "auto";
  /// Takes a batch that does not fit on the GPU in parts. That gives the same gradients only
  /// without BatchNorm, and for a loss that is a plain mean over samples. So unset, it is off in a
  /// Trainer, and on in an Experiment only where both are known to hold.
  std::optional<bool> split_batches;
};

/// These name the keys of the sections `loss`, `optimizer`, `schedule` and `train`.
void declare(Keys& keys, LossOptions& options);
void declare(Keys& keys, OptimizerOptions& options);
void declare(Keys& keys, ScheduleOptions& options);
void declare(Keys& keys, TrainOptions& options);

}  // namespace ferry
