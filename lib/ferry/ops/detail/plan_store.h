#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace ferry {

// Enough to rebuild a cuDNN plan: an engine's number, and the values of its knobs.
struct PlanChoice {
  int64_t engine = 0;
  std::map<int, int64_t> knobs;

  bool operator==(const PlanChoice&) const = default;
};

// The winners of plan searches on one kind of card with one cuDNN, a line each in a text file. It
// is only a cache: what cannot be read is searched again, and failing to write is no error.
class PlanStore {
 public:
  explicit PlanStore(std::filesystem::path file);

  // A problem's name holds no white space.
  std::optional<PlanChoice> find(const std::string& problem) const;
  // Keeps what other processes have added meanwhile.
  void add(const std::string& problem, const PlanChoice& choice);

 private:
  void read();

  std::filesystem::path file_;
  std::map<std::string, PlanChoice> choices_;
};

}  // namespace ferry
