#include <ferry/command_line/command.h>

namespace ferry::cli {
namespace {

int hand_over(Arguments& arguments) { hand_over_to_torch("predict", arguments); }

const Command command("predict", "Classify or segment images with a run's model", hand_over);

}  // namespace
}  // namespace ferry::cli
