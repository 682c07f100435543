#pragma once

namespace ferry::log {

// Ranks that share a terminal would otherwise each say everything.
enum class Voice { full, problems_only, silent };

// With `problems_only`, each line names the rank.
void set_voice(Voice voice, int rank);

}  // namespace ferry::log
