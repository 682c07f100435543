#include <ferry/deploy/export.h>

#include <fmt/ranges.h>

#include <cmath>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/platform/windows_path.h>
#include <ferry/report/json.h>

#include "trained_run.h"

namespace ferry::cli {
namespace {
namespace fs = std::filesystem;

std::string per_channel(std::vector<double> values, int channels) {
  values.resize(channels, values.front());
  return fmt::format("[{}]", fmt::join(values, ","));
}

// Validation's steps, in order. `resize` and `crop` are as torchvision's Resize and CenterCrop
// take them.
std::string preprocessing_json(const LoaderOptions& options) {
  const int side = *options.image_size;
  const std::string resize = options.augment.crop == Crop::none
                                 ? fmt::format("[{0},{0}]", side)
                                 : std::to_string(std::lround(side / *options.center_crop));
  return fmt::format(
      R"({{"exif_transpose":true,"intensity_range":[{}],"mode":"{}","resize":{},)"
      R"("interpolation":"bilinear","antialias":true,"crop":{},"divide_by":255,"mean":{},"std":{},)"
      R"("layout":"NCHW"}})",
      fmt::join(*options.intensity_range, ","), options.channels == 1 ? "L" : "RGB", resize, side,
      per_channel(*options.mean, *options.channels), per_channel(*options.std, *options.channels));
}

int export_run(Arguments& arguments) {
  RunChoice choice(arguments);
  std::string typed_file;
  std::vector<std::string> overrides;
  arguments.required("--onnx", typed_file, "The file to write");
  arguments.list("overrides", overrides, "key=value, such as data.image_size=288");
  arguments.parse();

  const TrainedRun run(choice, overrides);
  const fs::path file = user_path(typed_file);
  // A slip of the shell's completion must not replace the weights.
  if (std::error_code ignored; fs::exists(file, ignored) && file.extension() != ".onnx") {
    throw InputError(file.string() + " exists, and is no .onnx file to replace",
                     "name a file such as model.onnx");
  }
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  const ModelShape shape = model_shape(run.settings, run.classes.size());
  export_onnx(run.load_model(), {shape.channels, shape.height, shape.width}, file,
              {{"ferry_format", "1"},
               {"model", run.settings.model.name},
               {"task", "classification"},
               {"classes", report::json_list(run.classes)},
               {"preprocessing", preprocessing_json(run.settings.loader)}});
  fmt::print("wrote {} ({}): batch x {} x {} x {} images to {} logits each\n", file.string(),
             human_bytes(fs::file_size(file)), shape.channels, shape.height, shape.width,
             shape.classes);
  return 0;
}

const Command command("export", "Write a run's model as ONNX", export_run);

}  // namespace
}  // namespace ferry::cli
