#include <ferry/train/trainer.h>

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/explain.h>
#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/config/keys.h>
#include <ferry/config/write.h>
#include <ferry/dist/packet.h>
#include <ferry/run/display.h>
#include <ferry/run/folder.h>
#include <ferry/run/resume_rules.h>
#include <ferry/run/saver.h>
#include <ferry/run/schedule.h>
#include <ferry/tensor/backup.h>
#include <ferry/tensor/math_modes.h>
#include <ferry/tensor/state.h>
#include <ferry/train/batch_share.h>
#include <ferry/train/meters.h>
#include <ferry/train/precision.h>
#include <ferry/train/rank_state.h>
#include <ferry/train/scoreboard.h>
#include <ferry/train/validator.h>
#include <ferry/train/weight_keeper.h>

namespace ferry {
namespace {

// A single overflow in fp16 passes; this many in a row do not.
constexpr int64_t kNonFiniteStepsAllowed = 20;
// The scale halves at each step that is skipped. No finite gradient overflows at a scale this low.
constexpr double kLowestLossScale = 0x1p-24;

[[noreturn]] void throw_diverged(const std::string& sign) {
  throw Error("training has diverged: " + sign,
              "lower optimizer.lr, set optimizer.clip_norm=1, or try train.precision=bf16 or fp32; "
              "--resume with run.dir carries on from the last good checkpoint, if there is one");
}

DeclareKeys keys_of(OptimizerOptions& optimizer, TrainOptions& train) {
  return [&](Keys& keys) {
    keys.section("optimizer", [&](Keys& section) { declare(section, optimizer); });
    keys.with(detail::kMayChange).section("schedule", [&](Keys& section) {
      declare(section, train.schedule);
    });
    keys.section("train", [&](Keys& section) { declare(section, train); });
  };
}

// Every rank must take as many steps.
int64_t common_batches(Ranks& ranks, const BatchSource& share) {
  std::array<int64_t, 1> negated{-share.batches_per_epoch()};
  ranks.max(negated);
  ranks.together([&] {
    if (negated[0] < 0) return;
    throw InputError("there are no training batches" +
                     std::string(ranks.size() > 1 ? " for some of the processes" : ""));
  });
  return -negated[0];
}

}  // namespace

// One call of `fit`. Where there are several ranks, all take the same path through it.
class Trainer::Fit {
 public:
  Fit(Trainer& trainer, TrainStep& step, const StepOptions& step_options, BatchSource& train,
      BatchSource* val, RunFolder* folder, Collector* observer)
      : trainer_(trainer),
        options_(trainer.options_),
        ranks_(ranks_of(step_options.group)),
        train_(train, ranks_.rank(), ranks_.size()),
        folder_(folder),
        device_(step_options.device),
        batches_per_epoch_(common_batches(ranks_, train_)),
        accumulate_(std::min<int64_t>(options_.accumulate, batches_per_epoch_)),
        steps_per_epoch_(batches_per_epoch_ / accumulate_),
        epochs_(options_.epochs.value_or(1)),
        last_step_(std::min(options_.max_steps > 0 ? options_.max_steps : INT64_MAX,
                            epochs_ * steps_per_epoch_)),
        step_(step),
        validator_(trainer.model_, trainer.task_, step_options, observer),
        scoreboard_(trainer.task_, options_.best_metric),
        weights_(trainer.model_),
        data_wait_(device_),
        display_(epochs_, steps_per_epoch_, last_step_) {
    if (val != nullptr && validator_.can_share()) {
      val_.emplace(*val, ranks_.rank(), ranks_.size());
    } else if (val != nullptr) {
      val_.emplace(*val, 0, 1);
      if (ranks_.size() > 1) log::info("rank 0 validates alone, because the metric has no `merge`");
    }
    if (folder != nullptr) saver_ = &folder->saver();
    const std::optional<Checkpoint> checkpoint =
        send_checkpoint(ranks_, folder != nullptr ? folder->take_checkpoint() : std::nullopt);
    ranks_.together([&] {
      checkpoint ? load(*checkpoint) : restore_own_generators(ranks_.rank(), device_, {}, 0);
    });
  }

  Metrics run() {
    try {
      bool cut_short = false;
      while (!cut_short && has_epoch_left()) {
        train_epoch();
        // The checkpoint is taken before the report, so that a later run finishes this epoch.
        cut_short = progress_.current.steps < steps_per_epoch_;
        if (cut_short) save();
        finish_epoch();
      }
      save(!cut_short);
      is_consistent_ = false;
      ranks_.together([&] {
        if (saver_ && !folder_->saves_late) saver_->wait();
        if (folder_ != nullptr) folder_->check_log();
      });
    } catch (...) {
      save_after_failure();
      throw;
    }
    if (step_.scaler().get_scale() == std::ldexp(GradScalerOptions().init_scale, -progress_.step) &&
        options_.precision == Precision::fp16) {
      log::warn(
          "the gradients overflowed fp16 at every step, so no weight has changed; train for "
          "longer, or set train.precision=bf16 or fp32");
    }
    Metrics result = progress_.history.back();
    result["total_seconds"] = total_seconds();
    if (progress_.best_score) result["best_epoch"] = static_cast<double>(progress_.best_epoch);
    return result;
  }

 private:
  bool has_epoch_left() {
    if (progress_.current.steps > 0) return true;
    if (progress_.step >= last_step_) return false;
    std::array<int64_t, 1> asked_to_stop{trainer_.last_epoch_};
    ranks_.max(asked_to_stop);
    if (asked_to_stop[0] != 0 && !progress_.history.empty()) return false;
    const int64_t since_best = progress_.finished_epochs() - progress_.best_epoch;
    if (options_.patience == 0 || !progress_.best_score || since_best < options_.patience)
      return true;
    log::info(c10::str("stopping early: epoch ", progress_.best_epoch, " is still the best"));
    return false;
  }

  void train_epoch() {
    EpochTotals& epoch = progress_.current;
    const auto has_steps_left = [&] {
      return epoch.steps < steps_per_epoch_ && progress_.step < last_step_;
    };
    weights_.call(trainer_.on_epoch_begin_, progress_.finished_epochs());
    if (has_steps_left()) {
      epoch.seconds += train_.seconds_worked_ahead();
      train_.start(progress_.finished_epochs(), epoch.steps * accumulate_);
    }
    uncounted_.restart();
    while (has_steps_left()) advance();
    read_meters();
  }

  // One step, and whatever is due after it. Ranks have clocks and signals of their own, so they
  // vote on that beforehand; the host runs ahead of a GPU, which hides the exchange.
  void advance() {
    const bool has_peers = ranks_.connected();
    std::array<int64_t, 3> votes{};
    Batches batches;
    const auto get_ready = [&] {
      throw_if_stopped();
      batches = next_batches();
      if (has_peers) votes = {!step_.fits_graph(batches), is_time_to_report(), is_time_to_save()};
    };
    ranks_.together(get_ready, votes);
    const auto [eagerly, wants_report, wants_save] = votes;
    take_step(std::exchange(batches, {}), eagerly != 0);

    if (losses_.full() || (has_peers ? wants_report != 0 : is_time_to_report())) report();
    const int64_t every = options_.checkpoint_every_steps;
    const bool is_save_step = every > 0 && progress_.step % every == 0;
    if (is_save_step || (has_peers ? wants_save != 0 : is_time_to_save())) {
      read_meters();
      save();
    }
  }

  Batches next_batches() {
    Batches batches;
    data_wait_.begin();
    while (std::ssize(batches) < accumulate_) {
      std::optional<Batch> batch = train_.next();
      if (!batch) throw Error("the training data ended before the batches that it announced");
      batches.push_back(std::move(*batch));
    }
    data_wait_.end();
    return batches;
  }

  void take_step(const Batches& batches, bool eagerly) {
    is_consistent_ = false;
    const bool first = !std::exchange(started_, true);
    if (first) {
      // Tuning and capture happen once, so the epoch's rate leaves them out. It does count the
      // batches that are made meanwhile.
      progress_.current.seconds += uncounted_.seconds();
      log::status("preparing the first step");
      step_.prepare(batches);
      progress_.current.seconds += train_.seconds_worked_ahead();
      uncounted_.restart();
    }
    const double factor = lr_factor(options_.schedule, progress_.step, steps_per_epoch_, epochs_);
    const at::Tensor& loss = step_.run(batches, *trainer_.optimizer_.lr * factor, eagerly);
    int64_t samples = 0;
    for (const Batch& batch : batches) samples += batch.size();
    losses_.add(loss, samples);
    ++progress_.step;
    ++progress_.current.steps;
    is_consistent_ = true;
    if (first) {
      train_.settled();
      if (batches.front().inputs.dim() != 4) display_.count_samples();
      log::debug("the first step came after " + human_duration(clock_.seconds()));
    }
    weights_.call(trainer_.on_step_, progress_.step, loss);
  }

  // The only place where the host waits for training steps.
  void read_meters() {
    losses_.move_into(progress_, ranks_);
    progress_.current.data_wait_seconds += data_wait_.take_seconds(ranks_);
    progress_.current.seconds += uncounted_.seconds();
    uncounted_.restart();
    const auto diverge = [&](const std::string& sign) {
      is_consistent_ = false;
      ranks_.together([&] { throw_diverged(sign); });
    };
    if (progress_.non_finite_streak >= kNonFiniteStepsAllowed) {
      const int64_t since = progress_.step - progress_.non_finite_streak + 1;
      diverge(c10::str("the loss has not been finite since step ", since));
    }
    if (step_.scaler().get_scale() < kLowestLossScale) {
      diverge("the gradients are not finite at any loss scale, so every step is skipped");
    }
  }

  void report() {
    read_meters();
    display_.update(progress_);
    if (saver_) saver_->throw_if_failed();
    weights_.call(trainer_.on_progress_);
    since_report_.restart();
  }

  void finish_epoch() {
    const EpochTotals& epoch = progress_.current;
    const double lr = *trainer_.optimizer_.lr *
                      lr_factor(options_.schedule, progress_.step - 1, steps_per_epoch_, epochs_);
    Metrics metrics{{"epoch", static_cast<double>(progress_.finished_epochs() + 1)},
                    {"step", static_cast<double>(progress_.step)},
                    {"lr", lr},
                    {"train_loss", epoch.loss_sum / static_cast<double>(epoch.loss_count)},
                    {"seconds", epoch.seconds},
                    {"images_per_second", static_cast<double>(epoch.samples) / epoch.seconds},
                    {"data_wait_fraction", std::min(epoch.data_wait_seconds / epoch.seconds, 1.0)}};
    if (options_.precision == Precision::fp16) metrics["loss_scale"] = step_.scaler().get_scale();
    if (val_) {
      log::status("validating");
      const Stopwatch validation;
      const auto averaged = use_averaged_weights();
      metrics.merge(validator_.run(*val_, step_.captured()));
      metrics["val_seconds"] = validation.seconds();
    }
    weights_.call(trainer_.on_epoch_end_, metrics);
    // The best epoch, and so an early stop, must be the same for all.
    metrics = unpack<Metrics>(ranks_.broadcast(pack(metrics)));

    const std::optional<double> score = scoreboard_.score(metrics);
    if (score && (!progress_.best_score || *score > *progress_.best_score)) {
      progress_.best_score = score;
      progress_.best_epoch = progress_.finished_epochs() + 1;
      if (saver_) best_weights_ = weights_to_publish();
    }
    progress_.history.push_back(metrics);
    progress_.current = {};
    display_.finish_epoch(scoreboard_.in_brief(metrics));
    if (folder_ != nullptr) folder_->append_metrics(metrics);
  }

  // Until the result goes out of scope; without a moving average, they are the weights themselves.
  c10::scope_exit<std::function<void()>> use_averaged_weights() {
    step_.optimizer().swap_averages();
    return c10::scope_exit<std::function<void()>>([this] { step_.optimizer().swap_averages(); });
  }

  std::shared_future<RawTensors> weights_to_publish() {
    const auto averaged = use_averaged_weights();
    return snapshot_for_later(trainer_.model_.state());
  }

  // Counted from 1. Returns none for an epoch that has not ended.
  Metrics figures_of(int64_t epoch) const {
    return epoch >= 1 && epoch <= progress_.finished_epochs() ? progress_.history[epoch - 1]
                                                              : Metrics();
  }

  double total_seconds() const { return earlier_seconds_ + clock_.seconds(); }

  bool is_time_to_report() const {
    return since_report_.seconds() >= ProgressDisplay::kIntervalSeconds;
  }

  bool is_time_to_save() const {
    const double interval = 60 * options_.checkpoint_every_minutes;
    return trainer_.checkpoint_requested_ || (interval > 0 && since_save_.seconds() >= interval);
  }

  void save(bool with_checkpoint = true) {
    trainer_.checkpoint_requested_ = false;
    since_save_.restart();
    // A failure from here on is not worth a second attempt.
    is_consistent_ = false;
    ranks_.together([&] {
      if (!has_nan(step_.state())) return;
      throw_diverged(c10::str("the model holds NaN after step ", progress_.step));
    });
    RawTensors generators = gather_generators(ranks_, device_);
    if (saver_) {
      // Before the next copy is made, so that memory holds only one.
      saver_->wait();
      Saver::Job job{.best_weights = best_weights_,
                     .fitted = scoreboard_.fitted(figures_of(progress_.finished_epochs())),
                     .best_fitted = scoreboard_.fitted(figures_of(progress_.best_epoch))};
      if (with_checkpoint) {
        progress_.seconds = total_seconds();
        job.progress = progress_;
        job.state = snapshot_for_later(step_.state());
        job.generators = std::move(generators);
      }
      if (!with_checkpoint || trainer_.optimizer_.ema != 0) job.weights = weights_to_publish();
      saver_->start(std::move(job));
    }
    saved_step_ = progress_.step;
    is_consistent_ = true;
  }

  void save_after_failure() {
    if (!is_consistent_) return;
    // A checkpoint takes all ranks.
    if (ranks_.failed_together())
      return ranks_.despite_failure([this] { save_consistent_state(); });
    if (saver_ && !ranks_.connected()) save_consistent_state();
  }

  void save_consistent_state() {
    try {
      if (progress_.step > saved_step_) {
        if (progress_.current.steps > 0) read_meters();
        save();
      }
      if (!saver_) return;
      saver_->wait();
      if (progress_.step > 0) log::info("saved a checkpoint at step " + human_count(saved_step_));
    } catch (const Error& failure) {
      log::error(failure.what(), failure.hint());
    } catch (const std::exception& failure) {
      log::error("cannot save a checkpoint: " + std::string(explain(failure).what()));
    }
  }

  void load(const Checkpoint& checkpoint) {
    restore(step_.state(), checkpoint.tensors);
    restore_own_generators(ranks_.rank(), device_, checkpoint.tensors, checkpoint.progress.step);
    progress_ = checkpoint.progress;
    if (progress_.step !=
        progress_.finished_epochs() * steps_per_epoch_ + progress_.current.steps) {
      throw InputError("the checkpoint was trained with another number of steps in an epoch",
                       "resume with the same data, and as many samples in a step");
    }
    // A run of the first release has no record of `best_metric`, so a resume may give another.
    if (progress_.best_score && options_.best_metric != "auto" && !checkpoint.settings.empty() &&
        !checkpoint.settings.contains("train.best_metric")) {
      throw InputError("this run began without `train.best_metric`",
                       "resume it with train.best_metric=auto");
    }
    saved_step_ = progress_.step;
    earlier_seconds_ = progress_.seconds;
    // Copied, or they would keep the whole checkpoint in memory.
    NamedTensors best;
    for (const auto& [name, raw] : under_prefix(checkpoint.tensors, "best/")) {
      best.emplace_back(name, tensor_of(raw));
    }
    if (!best.empty()) best_weights_ = snapshot_for_later(best);
  }

  Trainer& trainer_;
  const TrainOptions& options_;
  Ranks& ranks_;
  BatchShare train_;
  std::optional<BatchShare> val_;
  RunFolder* folder_;
  const at::Device device_;
  const int64_t batches_per_epoch_;
  const int64_t accumulate_;
  const int64_t steps_per_epoch_;
  const int64_t epochs_;
  const int64_t last_step_;

  TrainStep& step_;
  Validator validator_;
  const Scoreboard scoreboard_;
  WeightKeeper weights_;
  LossMeter losses_;
  DataWaitMeter data_wait_;
  ProgressDisplay display_;
  Saver* saver_ = nullptr;

  Progress progress_;
  std::shared_future<RawTensors> best_weights_;
  bool started_ = false;
  // Whether the tensors and `progress_` agree, and are worth saving.
  bool is_consistent_ = true;
  int64_t saved_step_ = 0;
  double earlier_seconds_ = 0;
  Stopwatch clock_;
  Stopwatch uncounted_;
  Stopwatch since_report_;
  Stopwatch since_save_;
};

Trainer::Trainer(Model model, Task task, const OptimizerOptions& optimizer, TrainOptions options)
    : model_(std::move(model)),
      task_(std::move(task)),
      optimizer_(with_defaults(optimizer)),
      options_(std::move(options)),
      group_(std::make_shared<Group>()) {
  check_options(keys_of(optimizer_, options_));
  if (!task_.loss) throw InputError("the task has no loss");
  if (options_.resume && options_.run_dir.empty()) throw InputError("`resume` needs a `run_dir`");
  if (task_.on_epoch_begin) on_epoch_begin_.push_back(task_.on_epoch_begin);
}

void Trainer::on_epoch_begin(std::function<void(int64_t)> callback) {
  on_epoch_begin_.push_back(std::move(callback));
}

void Trainer::on_step(std::function<void(int64_t, const at::Tensor&)> callback) {
  on_step_.push_back(std::move(callback));
}

void Trainer::on_epoch_end(std::function<void(Metrics&)> callback) {
  on_epoch_end_.push_back(std::move(callback));
}

void Trainer::on_progress(std::function<void()> callback) {
  on_progress_.push_back(std::move(callback));
}

void Trainer::set_group(const Group& group) { group_ = std::make_shared<Group>(group); }

Metrics Trainer::fit(BatchSource& train, BatchSource* val) {
  Ranks& ranks = ranks_of(*group_);
  std::optional<RunFolder> folder;
  ranks.together([&] {
    if (options_.run_dir.empty() || ranks.rank() > 0) return;
    FlatSettings settings = write_flat(keys_of(optimizer_, options_));
    if (ranks.size() > 1) settings[kProcessesKey] = std::to_string(ranks.size());
    folder.emplace(RunOptions{.dir = options_.run_dir,
                              .resume = options_.resume,
                              .settings = settings,
                              .traits = traits_of(keys_of(optimizer_, options_))});
  });
  return fit(train, val, folder ? &*folder : nullptr);
}

Metrics Trainer::fit(BatchSource& train, BatchSource* val, RunFolder* folder, Collector* observer,
                     std::shared_ptr<TrainStep>* kept) try {
  const auto forget_request = c10::make_scope_exit([this] { last_epoch_ = false; });
  Ranks& ranks = ranks_of(*group_);
  const at::Device device = train.device();
  options_.precision = resolve_precision(options_.precision, device);
  if (ranks.connected()) {
    std::vector<std::string> facts{val != nullptr ? "validation" : "no validation"};
    for (const auto& [key, value] : write_flat(keys_of(optimizer_, options_))) {
      facts.push_back(c10::str(key, ": ", value));
    }
    ranks.require_same(facts);
  }
  MathModes::Switches switches;
  if (options_.deterministic) switches = {.deterministic = true, .tune_cudnn = false};
  if (options_.precision == Precision::tf32) switches.tf32 = true;
  const MathModes modes(switches);

  const ComputeStream stream(device);
  const NamedTensors parameters = model_.parameters();
  const bool in_double = !parameters.empty() && parameters[0].second.scalar_type() == at::kDouble;
  model_.to(device, in_double ? at::kDouble : at::kFloat);
  model_.set_training(true);
  const bool can_capture = ranks.connected() ? ranks.use_device(device) : device.is_cuda();
  const StepOptions step_options{.device = device,
                                 .precision = options_.precision,
                                 .cuda_graph = can_capture && options_.cuda_graph == true,
                                 .group = *group_,
                                 .split_batches = options_.split_batches == true};
  std::shared_ptr<TrainStep> step = kept != nullptr ? std::move(*kept) : nullptr;
  if (step) {
    step->restart();
  } else {
    step = std::make_shared<TrainStep>(model_, task_.loss, optimizer_, step_options);
  }
  Metrics result = Fit(*this, *step, step_options, train, val, folder, observer).run();
  if (kept != nullptr) *kept = std::move(step);
  return result;
} catch (...) {
  ranks_of(*group_).abandon();
  throw;
}

}  // namespace ferry
