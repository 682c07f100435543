#pragma once

#include <ferry/data/layouts/layout.h>

namespace ferry::detail {

// Returns these samples of a layout. `groups` is empty, or has a name for each.
std::shared_ptr<const Dataset> dataset_of(const Origin& origin, const Layout& layout,
                                          std::vector<Sample> samples, Urgency urgency,
                                          std::string cache_key,
                                          std::vector<std::string> groups = {});

}  // namespace ferry::detail
