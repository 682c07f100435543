#include <ferry/ops/detail/plan_store.h>

#include "support/test.h"

namespace ferry {

TEST_CASE("plans found by two processes are both kept") {
  const test::TempDir folder;
  const auto file = folder / "plans/card.txt";
  const PlanChoice tuned{.engine = 7, .knobs = {{2, 14}, {13, 0}, {25, -1}}};
  PlanStore one(file);
  PlanStore other(file);
  one.add("forward,64>64", tuned);
  other.add("dweight,64>64", {.engine = 3});

  const PlanStore later(file);
  CHECK(later.find("forward,64>64") == tuned);
  CHECK(later.find("dweight,64>64") == PlanChoice{.engine = 3});
  CHECK_FALSE(later.find("forward,64>128"));
}

TEST_CASE("damaged lines and other formats of the plan cache are ignored") {
  const test::TempDir folder;
  const PlanStore damaged(folder.write("a",
                                       "ferry convolution plans, format 1\ncut 5 2 1 4\nwords x "
                                       "y\nhuge 1 99999999999\n\ngood 5 1 2 3\n"));
  for (const char* problem : {"cut", "words", "huge", ""}) CHECK_FALSE(damaged.find(problem));
  CHECK(damaged.find("good") == PlanChoice{.engine = 5, .knobs = {{2, 3}}});
  CHECK_FALSE(
      PlanStore(folder.write("b", "ferry convolution plans, format 2\ngood 5 0\n")).find("good"));
}

TEST_CASE("a plan cache that cannot be written still serves the process") {
  const test::TempDir folder;
  PlanStore store(folder.write("a file", "") / "card.txt");
  store.add("forward", {.engine = 1});
  CHECK(store.find("forward") == PlanChoice{.engine = 1});
}

}  // namespace ferry
