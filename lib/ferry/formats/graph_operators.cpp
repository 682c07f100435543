#include <ferry/base/text.h>
#include <ferry/formats/graph_file.h>

namespace ferry {
namespace {

constexpr std::string_view kOwnOperators =
    "input tensor output item size int_add int_sub int_mul int_floordiv int_mod";

// An operator's form that works in place is allowed too.
constexpr std::string_view kAtenOperators =
    // Layers.
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d linear bilinear embedding batch_norm "
    "layer_norm group_norm instance_norm rms_norm scaled_dot_product_attention max_pool1d "
    "max_pool2d avg_pool1d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool2d "
    "upsample_nearest1d upsample_nearest2d _upsample_nearest_exact2d upsample_linear1d "
    "upsample_bilinear2d _upsample_bilinear2d_aa upsample_bicubic2d _upsample_bicubic2d_aa "
    "pixel_shuffle pixel_unshuffle channel_shuffle im2col col2im grid_sampler _weight_norm "
    // Activations.
    "relu relu6 leaky_relu prelu elu celu selu gelu silu mish glu sigmoid tanh hardtanh "
    "hardsigmoid "
    "hardswish softplus log_sigmoid softmax log_softmax threshold "
    // Arithmetic.
    "add sub rsub mul div floor_divide remainder addcmul addcdiv lerp neg abs sign reciprocal pow "
    "square sqrt rsqrt exp expm1 log log2 log1p erf sin cos atan atan2 floor ceil round clamp "
    "clamp_min clamp_max clip minimum maximum nan_to_num matmul mm bmm mv dot addmm baddbmm einsum "
    "outer eq ne lt le gt ge isnan isinf logical_not logical_and logical_or bitwise_not __and__ "
    "__or__ where masked_fill tril triu "
    // Reductions.
    "sum mean prod var std var_mean std_mean max min amax amin argmax argmin any all cumsum "
    "logsumexp norm linalg_norm linalg_vector_norm topk sort argsort "
    // Shapes and copies.
    "view view_as reshape reshape_as _unsafe_view flatten unflatten squeeze unsqueeze permute "
    "transpose swapaxes movedim t numpy_T mT expand expand_as broadcast_to broadcast_tensors "
    "repeat "
    "tile select slice narrow split split_with_sizes tensor_split chunk unbind unfold diagonal cat "
    "concat stack roll flip pad constant_pad_nd index index_select gather scatter meshgrid "
    "contiguous clone copy detach to _to_copy type_as "
    // New and random tensors.
    "empty zeros ones full eye arange linspace scalar_tensor empty_like zeros_like ones_like "
    "full_like fill zero rand randn rand_like randn_like uniform "
    "normal "
    "bernoulli dropout feature_dropout alpha_dropout";

}  // namespace

const std::set<std::string, std::less<>>& graph_operators() {
  static const auto names = [] {
    std::set<std::string, std::less<>> all;
    for (const std::string_view name : split(kOwnOperators, ' ')) all.emplace(name);
    for (const std::string_view name : split(kAtenOperators, ' ')) {
      all.emplace(name);
      all.insert(std::string(name) + '_');
    }
    return all;
  }();
  return names;
}

}  // namespace ferry
