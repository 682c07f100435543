#pragma once

#include <ferry/run/progress.h>

namespace ferry {

// The first release had none of these keys. Its runs take these values, which keep what it did.
inline const FlatSettings kFirstReleaseValues{
    {"data.background", "none"},
    {"data.ignore", R"(["*.gif", "*.txt", "*.csv", "*.tsv"])"},
    {"data.val_every_class", "false"},
};

}  // namespace ferry
