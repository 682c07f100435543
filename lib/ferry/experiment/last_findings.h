// What a run's report shows beyond the notes of its last validation.
#pragma once

#include <ferry/experiment/run_parts.h>
#include <ferry/run/folder.h>

namespace ferry {

// For a resumed run that had no epoch left, and so no validation.
void validate_again(const RunParts& parts, const Task& task, Observer& observer,
                    const RunFolder& folder, int64_t epochs);

// Adds heat maps of the worst predictions, where the model has them. A failure costs only those.
void add_heat_maps(const RunParts& parts, const RunFolder& folder, report::Findings& findings);

}  // namespace ferry
