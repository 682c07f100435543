#include <ferry/augment/suggestion.h>
#include <ferry/config/read_flat.h>
#include <ferry/config/write.h>

#include "native/request.h"

namespace ferry::python {

Request::Request(const FlatOptions& options) {
  // A script that names a folder expects all of it.
  source.val_fraction = 0;
  read_flat(options, "ferry.Loader", [this](Keys& keys) { declare_keys(keys); });
  source.seed = loader.seed;
  if (source.target == TargetKind::numbers) suggest_for_measurements(loader.augment);
}

void Request::declare_keys(Keys& keys) {
  keys.choose<TargetKind>("task", source.target,
                          {{"classification", TargetKind::label},
                           {"segmentation", TargetKind::mask},
                           {"multilabel", TargetKind::tags},
                           {"regression", TargetKind::numbers}});
  auto seed = static_cast<int64_t>(loader.seed);
  keys.add("seed", seed);
  loader.seed = seed;
  keys.section("data", [&](Keys& data) {
    declare(data, source);
    declare(data, loader);
  });
  keys.section("augment", [&](Keys& augment) { declare(augment, loader.augment); });
}

FlatOptions Request::flat() const {
  Request copy = *this;
  return write_flat([&](Keys& keys) { copy.declare_keys(keys); });
}

}  // namespace ferry::python
