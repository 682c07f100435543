#include <cmath>

#include <ferry/run/display.h>

#include "support/test.h"

using namespace ferry;

TEST_CASE("figures are printed by their kind, and one that is undefined has no sign") {
  const Metrics metrics{{"val_accuracy", 0.5}, {"val_auc", -NAN},  {"val_loss", 1.5},
                        {"val_mse", 2e-5},     {"val_seconds", 3}, {"train_loss", 1}};
  CHECK(describe_metrics(metrics, "val_") ==
        "val_accuracy 50.00%, val_auc NaN, val_loss 1.5000, val_mse 2e-05");
}
