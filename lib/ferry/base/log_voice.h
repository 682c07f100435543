#pragma once

namespace ferry::log {

// Ranks that share a terminal would otherwise each say everything.
// A sweep's trials show only their progress bars.
enum class Voice { full, problems_only, silent, progress_only };

// With `problems_only`, each line names the rank.
void set_voice(Voice voice, int rank);

}  // namespace ferry::log
