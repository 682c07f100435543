// The shipped models. Their options hold no `auto`.
#pragma once

#include <ferry/models/registry.h>

namespace ferry {

Model make_resnet(int depth, const ModelOptions& options, const ModelShape& shape);
Model make_efficientnet(int variant, const ModelOptions& options, const ModelShape& shape);
Model make_deeplabv3(const ModelOptions& options, const ModelShape& shape);
Model make_unet(const ModelOptions& options, const ModelShape& shape);
Model make_resnet_unet(int depth, const ModelOptions& options, const ModelShape& shape);
Model make_small_cnn(const ModelOptions& options, const ModelShape& shape);

Model load_scripted(const std::string& file, const ModelShape& shape);

}  // namespace ferry
