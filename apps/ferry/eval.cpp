#include <ferry/command_line/command.h>

namespace ferry::cli {
namespace {

int hand_over(Arguments& arguments) { hand_over_to_torch("eval", arguments); }

const Command command("eval", "Measure a run's model on validation data", hand_over);

}  // namespace
}  // namespace ferry::cli
