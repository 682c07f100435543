#pragma once

#include <ferry/data/layouts/label_list.h>
#include <ferry/data/layouts/layout.h>

namespace ferry::detail {

struct Lists {
  LabelList train;
  // It has no rows where there is no validation.
  LabelList val;
};

// Returns a layout with the lists' classes, and no samples yet.
Layout start_layout(const Lists& lists, TargetKind target);

// Finds each row's file, and gives the samples their targets. They are named from `base`.
Layout layout_of_lists(const Lists& lists, const Origin& origin, const std::string& base,
                       const SourceOptions& options);

}  // namespace ferry::detail
