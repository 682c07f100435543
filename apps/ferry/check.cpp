#include <ferry/command_line/command.h>

namespace ferry::cli {
namespace {

int check_dataset(Arguments& arguments) { hand_over_to_torch("check", arguments); }

const Command kCheckCommand("check", "Look for unreadable files, duplicates and other faults",
                            check_dataset);

}  // namespace
}  // namespace ferry::cli
