// `--config`: one experiment's data, and the memory and disk that it needs.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/doctor/checks/checks.h>
#include <ferry/doctor/checks/probes.h>
#include <ferry/doctor/detail/survey.h>
#include <ferry/platform/resources.h>
#include <ferry/platform/windows_path.h>
#include <ferry/staging/known_datasets.h>
#include <ferry/staging/speed.h>

namespace ferry::doctor {
namespace fs = std::filesystem;
namespace {

constexpr double kSurveySeconds = 1;
// libtorch, its CUDA libraries and a model.
constexpr uint64_t kTrainerBytes = 2 * kGib;
// Weights, and checkpoints with the optimizer's state, for the largest built-in model.
constexpr uint64_t kRunFolderBytes = kGib;
constexpr int kBatchesInFlight = 4;
constexpr const char* kFreeCache = "free some space, or point FERRY_CACHE_DIR at a larger disk";

class ExperimentCheck {
 public:
  explicit ExperimentCheck(const Exam& exam)
      : exam_(exam), config_(*exam.request.config), memory_(read_memory(exam.machine)) {}

  void run() const {
    check_keys();
    if (const auto root = find_data()) check_data(*root);
    check_batch_memory();
    check_run_folder();
  }

 private:
  // Tools that follow YAML 1.1 write `off` back as `false`.
  std::string word(const char* key) const {
    const std::string text = ascii_lower(config_.text(key));
    return text == "false" ? "off" : text;
  }

  uint64_t number(const char* key, int64_t otherwise) const {
    return std::clamp<int64_t>(leading_number(config_.text(key)).value_or(otherwise), 1, 1 << 16);
  }

  uint64_t image_bytes() const {
    const uint64_t side = number("data.image_size", 224);
    return side * side * number("data.channels", 3);
  }

  void check_keys() const {
    const Fields verdict = probe_config(exam_);
    if (verdict.has("problem")) {
      exam_.error("config.invalid", verdict.text("problem"), in_linux(verdict.text("hint")));
    } else if (verdict.has("valid")) {
      exam_.ok("config.valid", config_.file().string() + " is a valid config");
    }
  }

  std::optional<fs::path> resolve(const char* key) const {
    try {
      return exam_.machine.resolve(user_path(config_.text(key), exam_.mounts));
    } catch (const InputError& error) {
      exam_.error("config.bad_path", fmt::format("{}: {}", key, error.what()),
                  in_linux(error.hint()));
      return std::nullopt;
    }
  }

  std::optional<fs::path> find_data() const {
    if (config_.text("data.root").empty()) {
      exam_.ok("data.found", "data.root is not set, so the bundled digits are used");
      return std::nullopt;
    }
    auto root = resolve("data.root");
    if (!root || exam_.machine.exists(*root)) return root;
    if (const auto* known = detail::find_known_dataset(config_.text("data.root"))) {
      exam_.ok("data.found",
               fmt::format("{} is downloaded into the cache at first use", known->name));
      if (const auto room = cache_room())
        check_room("the download", known->bytes, *room, kFreeCache);
      return std::nullopt;
    }
    std::vector<std::string> beside;
    for (const fs::path& entry : exam_.list(root->parent_path()))
      beside.push_back(entry.filename());
    const std::string nearest = nearest_name(root->filename().string(), beside);
    exam_.error(
        "data.missing", fmt::format("data.root {} does not exist", root->string()),
        in_linux(nearest.empty()
                     ? "correct data.root, and check that its drive is mounted"
                     : "set data.root=" + shell_quote((root->parent_path() / nearest).string())));
    return std::nullopt;
  }

  void check_data(const fs::path& root) const {
    const Survey found = survey(exam_.machine.locate(root), kSurveySeconds);
    if (found.files.empty()) {
      return exam_.error("data.empty", fmt::format("no readable file is under {}", root.string()),
                         in_linux("correct data.root, or the folder's permissions"));
    }
    const uint64_t bytes = found.files.size() * found.mean_bytes();
    const Mount& mount = exam_.mounts.find(root);
    exam_.ok("data.found", fmt::format("{} is on {}: {}{} files, about {}", root.string(),
                                       mount.describe(), found.complete ? "" : "at least ",
                                       human_count(std::ssize(found.files)), human_bytes(bytes)));
    if (found.sidecars > 0) {
      exam_.note(
          "data.sidecars",
          fmt::format("{} files are sidecars such as Zone.Identifier or Thumbs.db. Ferry skips "
                      "them, but other tools take them for images",
                      human_count(found.sidecars)),
          in_linux(
              fmt::format("list them with `find {} -name '*Zone.Identifier' -o -name Thumbs.db`",
                          shell_quote(root.string()))));
    }
    if (mount.kind == MountKind::windows && contains(root.native(), "/OneDrive")) {
      exam_.warning("data.onedrive",
                    "the data is in OneDrive, where a cloud-only file stalls or fails a read",
                    on_windows("right-click the folder and choose \"Always keep on this device\""));
    }
    check_staging(judge_speed(root, exam_.mounts), bytes);
    check_pixel_cache(found.files.size() * image_bytes());
  }

  std::optional<uint64_t> cache_room() const {
    const auto space = probe_space(exam_, probe_cache_folder(exam_));
    return space ? std::optional(space->usable()) : std::nullopt;
  }

  uint64_t spare_memory() const {
    return memory_.available - std::min(memory_.available, kTrainerBytes);
  }

  void check_staging(const Speed& speed, uint64_t bytes) const {
    const std::string stage = word("data.stage");
    if (stage == "off") {
      if (!speed.slow) return;
      return exam_.warning("data.slow_unstaged",
                           "data.stage=off reads every file from " + speed.where,
                           in_linux("train with data.stage=auto"));
    }
    if (stage == "tmpfs") {
      const auto shared = probe_space(exam_, "/dev/shm");
      return check_room("data.stage=tmpfs", bytes,
                        std::min(shared ? shared->free : UINT64_MAX, spare_memory()),
                        "train with data.stage=ext4");
    }
    if (speed.slow) {
      exam_.note(
          "data.slow_mount",
          fmt::format("the data is on {}, so the first epoch copies it to Ferry's cache; later "
                      "epochs and runs read the copy",
                      speed.where));
    }
    if (const auto room = cache_room(); room && (speed.slow || stage == "ext4")) {
      check_room("the staged copy", bytes, *room, kFreeCache);
    }
  }

  // `bytes` is the least: images that are cropped at random are kept larger.
  void check_pixel_cache(uint64_t bytes) const {
    const std::string cache = word("data.cache");
    if (cache == "ram" && memory_.total > 0) {
      check_room("data.cache=ram", bytes, spare_memory(), "train with data.cache=auto");
    } else if (const auto room = cache_room(); room && cache == "disk") {
      check_room("data.cache=disk", bytes, *room, kFreeCache);
    }
  }

  void check_room(const char* what, uint64_t needed, uint64_t room, const char* fix) const {
    const std::string seen = fmt::format("{} needs {} or more, and {} can be spared", what,
                                         human_bytes(needed), human_bytes(room));
    if (needed <= room) return exam_.ok("data.room", seen);
    exam_.warning("data.no_room", seen, in_linux(fix));
  }

  void check_batch_memory() const {
    if (memory_.total == 0) return;
    const uint64_t batch = number("data.batch_size", 64);
    const uint64_t batches = kBatchesInFlight * batch * image_bytes();
    const std::string seen =
        fmt::format("training needs about {} of RAM before any cache, and {} are available",
                    human_bytes(kTrainerBytes + batches), human_bytes(memory_.available));
    if (kTrainerBytes + batches <= memory_.available) return exam_.ok("config.memory", seen);
    exam_.warning("config.low_memory", seen,
                  in_linux(batches > kTrainerBytes / 4
                               ? fmt::format("train with data.batch_size={}", batch / 2)
                               : "close other programs"));
  }

  void check_run_folder() const {
    const bool chosen = !config_.text("run.dir").empty();
    const auto folder =
        chosen ? resolve("run.dir")
               : fs::path(exam_.machine.link_target("/proc/self/cwd").value_or("/")) / "runs";
    if (!folder) return;
    fs::path existing = *folder;
    while (!exam_.machine.exists(existing) && existing.has_relative_path())
      existing = existing.parent_path();
    const Mount& mount = exam_.mounts.find(*folder);
    const std::string place = fmt::format("the run folder {}", folder->string());
    const std::string move = in_linux("set run.dir to a new folder under your Linux home");
    const auto space = probe_space(exam_, *folder);
    if (mount.has_option("ro") ||
        (exam_.machine.is_live() && access(existing.c_str(), W_OK) != 0)) {
      exam_.error("run.unwritable", place + " cannot be written", move);
    } else if (space && space->real_free() < kRunFolderBytes) {
      exam_.warning("run.no_room",
                    fmt::format("{} has {} free, and checkpoints can take {}", place,
                                human_bytes(space->real_free()), human_bytes(kRunFolderBytes)),
                    in_linux("free some space, or set run.dir to a folder on another disk"));
    } else if (mount.kind == MountKind::memory) {
      exam_.warning("run.in_memory", place + " is in RAM, so its checkpoints are lost at shutdown",
                    move);
    } else if (mount.kind == MountKind::windows) {
      exam_.note(
          "run.on_windows",
          fmt::format(
              "{} is on {}, where checkpoints are slower and an antivirus scan can hold one up",
              place, mount.describe()),
          move);
    }
  }

  const Exam& exam_;
  const Config& config_;
  const Memory memory_;
};

}  // namespace

void check_experiment(Exam& exam) {
  if (exam.request.config) ExperimentCheck(exam).run();
}

}  // namespace ferry::doctor
