#include <cmath>
#include <fstream>

#include <ferry/run/schedule.h>

#include "support/python.h"

using namespace ferry;

TEST_CASE("each schedule gives PyTorch's rates") {
  SKIP_WITHOUT_PYTHON();
  const test::TempDir folder;
  REQUIRE(test::run_python({"tests/run/schedules.py", folder / "rates"}));
  std::ifstream rates(folder / "rates");
  for (const ScheduleOptions& schedule : std::vector<ScheduleOptions>{
           {.kind = ScheduleKind::cosine, .warmup_epochs = 1, .final_factor = 0.01},
           {.kind = ScheduleKind::step, .milestones = {2.5, 4}, .gamma = 0.5},
           {.kind = ScheduleKind::step},
           {.kind = ScheduleKind::poly, .warmup_epochs = 1},
           {.kind = ScheduleKind::one_cycle}}) {
    for (int step = 0; step < 60; ++step) {
      double expected = NAN;
      rates >> expected;
      CAPTURE(schedule.kind, step);
      CHECK(std::abs(lr_factor(schedule, step, 10, 6) - expected) < 1e-12);
    }
  }
}

TEST_CASE("a run of one step has a usable rate under every schedule") {
  for (const ScheduleKind kind : {ScheduleKind::constant, ScheduleKind::cosine, ScheduleKind::step,
                                  ScheduleKind::poly, ScheduleKind::one_cycle}) {
    CHECK(lr_factor({.kind = kind}, 0, 1, 1) == 1);
    CHECK(lr_factor({.kind = kind, .warmup_epochs = 1}, 0, 1, 1) == 1);
  }
}
