// The groups of a layout's samples: those that data.group states, and those that names suggest.
#pragma once

#include <ferry/data/groups.h>
#include <ferry/data/layouts/layout.h>

namespace ferry::detail {

// Returns a name for each sample, or nothing if the rule makes no groups.
std::vector<std::string> groups_in_layout(const GroupRule& rule, const Origin& origin,
                                          const Layout& layout, const std::vector<Sample>& samples);

// `layout` is not split yet, and `held_out` are some of its training samples. Returns whether
// the names suggest groups at all, which no split changes.
bool warn_of_cut_groups(const Origin& origin, const Layout& layout,
                        const std::vector<Sample>& held_out);

}  // namespace ferry::detail
