#include <ferry/ops/detail/plan_store.h>

#include "target.h"

namespace ferry::fuzz {

std::vector<std::string> seeds() {
  return {"ferry convolution plans, format 1\nkept 7 2 1 -4 9 16\nother 0 0\n"};
}

void check(std::string_view input) {
  const std::filesystem::path file = scratch() / "plans";
  write_file(file, input);
  PlanStore store(file);
  const std::optional<PlanChoice> kept = store.find("kept");
  const PlanChoice added{.engine = 3, .knobs = {{2, 5}}};
  store.add("added", added);

  const PlanStore reopened(file);
  require(reopened.find("added") == added, "any file can be added to");
  require(reopened.find("kept") == kept, "adding loses no plan");
}

}  // namespace ferry::fuzz
