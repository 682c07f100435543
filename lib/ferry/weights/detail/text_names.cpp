#include <ferry/weights/detail/text_names.h>

#include <ferry/tensor/layer_names.h>
#include <ferry/tensor/state.h>

namespace ferry::detail {

RawTensors for_text_classifier(const RawTensors& saved, const NamedTensors& model) {
  const std::string& first = model.front().first;
  const std::string prefix = first.substr(0, first.find('.') + 1);
  RawTensors offered;
  for (const auto& [given, tensor] : saved) {
    std::string name = is_under_any(given, {"embeddings", "encoder", "transformer", "pooler"})
                           ? prefix + given
                           : given;
    // These names come from TensorFlow.
    if (name.ends_with(".gamma")) name.replace(name.size() - 5, 5, "weight");
    if (name.ends_with(".beta")) name.replace(name.size() - 4, 4, "bias");
    const bool is_used = name.starts_with(prefix)
                             ? !name.ends_with("_ids")
                             : is_under_any(name, {"pre_classifier", "classifier"});
    if (is_used) offered[name] = tensor;
  }
  for (const auto& [name, tensor] : model) {
    if (is_under_any(name, {prefix + "pooler", "pre_classifier"}))
      offered.merge(snapshot({{name, tensor}}));
  }
  return offered;
}

}  // namespace ferry::detail
