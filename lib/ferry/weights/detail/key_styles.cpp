#include <ferry/weights/detail/key_styles.h>

#include <algorithm>
#include <optional>
#include <ranges>

#include <ferry/base/text.h>

namespace ferry::detail {
namespace {

// Replaces the start of a name. In `from`, # stands for a number. In `to`, # is the next of those
// numbers, and + is that number plus one.
struct Rule {
  std::string_view from;
  std::string_view to;
};

struct KeyStyle {
  // The end of a name that only this style has. What comes before it is the model's prefix.
  std::string_view mark;
  std::vector<Rule> rules;
};

const std::vector<KeyStyle> kKeyStyles{
    // transformers' ResNet.
    {"embedder.embedder.convolution.weight",
     {{"embedder.embedder.convolution", "conv1"},
      {"embedder.embedder.normalization", "bn1"},
      {"encoder.stages.#.layers.#.layer.#.convolution", "layer+.#.conv+"},
      {"encoder.stages.#.layers.#.layer.#.normalization", "layer+.#.bn+"},
      {"encoder.stages.#.layers.#.shortcut.convolution", "layer+.#.downsample.0"},
      {"encoder.stages.#.layers.#.shortcut.normalization", "layer+.#.downsample.1"},
      {"classifier.1", "fc"}}},
};

std::optional<std::string> apply_rule(const Rule& rule, std::string_view name) {
  std::vector<int> numbers;
  for (const char letter : rule.from) {
    size_t length = name.starts_with(letter) ? 1 : 0;
    if (letter == '#') {
      length = std::min<size_t>({name.find_first_not_of("0123456789"), name.size(), 4});
      if (length > 0) numbers.push_back(std::stoi(std::string(name.substr(0, length))));
    }
    if (length == 0) return std::nullopt;
    name.remove_prefix(length);
  }
  if (!name.empty() && name[0] != '.') return std::nullopt;
  std::string renamed;
  auto number = numbers.begin();
  for (const char letter : rule.to) {
    renamed += letter == '#' || letter == '+' ? std::to_string(*number++ + (letter == '+' ? 1 : 0))
                                              : std::string(1, letter);
  }
  return renamed.append(name);
}

std::string renamed_by(const KeyStyle& style, std::string_view name) {
  for (const Rule& rule : style.rules) {
    if (const auto renamed = apply_rule(rule, name)) return *renamed;
  }
  return std::string(name);
}

}  // namespace

RawTensors with_standard_names(const RawTensors& saved, const std::vector<WantedTensor>& wanted) {
  for (const KeyStyle& style : kKeyStyles) {
    const auto is_mark = [&](const std::string& name) { return name.ends_with(style.mark); };
    const auto mark = std::ranges::find_if(saved, is_mark, &RawTensors::value_type::first);
    if (mark == saved.end() || std::ranges::any_of(wanted, is_mark, &WantedTensor::name)) continue;
    const std::string prefix = mark->first.substr(0, mark->first.size() - style.mark.size());
    RawTensors renamed;
    for (const auto& [name, tensor] : saved) {
      renamed[renamed_by(style, name.substr(name.starts_with(prefix) ? prefix.size() : 0))] =
          tensor;
    }
    return renamed;
  }
  return saved;
}

}  // namespace ferry::detail
