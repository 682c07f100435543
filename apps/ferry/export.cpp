#include <ferry/command_line/command.h>

namespace ferry::cli {
namespace {

int hand_over(Arguments& arguments) { hand_over_to_torch("export", arguments); }

const Command command("export", "Write a run's model as ONNX", hand_over);

}  // namespace
}  // namespace ferry::cli
