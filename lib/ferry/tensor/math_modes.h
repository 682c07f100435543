#pragma once

#include <optional>

namespace ferry {

// Changes those of libtorch's process-wide switches that are set here, and puts them back.
class MathModes {
 public:
  struct Switches {
    std::optional<bool> deterministic;
    std::optional<bool> tune_cudnn;
    std::optional<bool> tf32;
  };

  explicit MathModes(const Switches& switches);
  ~MathModes();
  MathModes(const MathModes&) = delete;
  MathModes& operator=(const MathModes&) = delete;

 private:
  Switches switches_;
  bool deterministic_algorithms_;
  bool only_warn_;
  bool deterministic_cudnn_;
  bool fill_new_memory_;
  bool tune_cudnn_;
  bool tf32_cudnn_ = false;
  bool tf32_cublas_ = false;
  bool bf16_matmul_ = false;
};

}  // namespace ferry
