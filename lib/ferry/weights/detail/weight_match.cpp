#include <ferry/weights/detail/weight_match.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/text.h>

namespace ferry::detail {
namespace {
using Shape = std::vector<int64_t>;

// DataParallel and torch.compile each put a level of their own into the names.
std::string unwrapped(const std::string& name) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(name, '.')) {
    if (part != "module" && part != "_orig_mod") parts.emplace_back(part);
  }
  return join(parts, ".");
}

std::string first_part(const std::string& name) { return name.substr(0, name.find('.')); }
std::string layer_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

bool is_head_of_some_model(const std::string& part) {
  return part == "fc" || part == "head" || part == "classifier" || part == "aux_classifier";
}

// Counters, which not every version of PyTorch saves and no output depends on.
bool is_counter(const std::string& name) {
  return name.ends_with("num_batches_tracked") || name == "n_averaged";
}

// A saved name becomes the model's by losing one prefix and gaining another: Lightning's
// `model.conv1` is `conv1`, and in a segmenter perhaps `backbone.conv1`.
struct Renaming {
  std::string dropped;
  std::string added;

  auto operator<=>(const Renaming&) const = default;
};

Renaming best_renaming(const std::set<std::string>& wanted, const RawTensors& saved) {
  std::set<std::string> additions{""};
  for (const std::string& name : wanted) additions.insert(first_part(name) + ".");
  std::map<Renaming, int> votes{{{}, 0}};
  for (const auto& [name, tensor] : saved) {
    size_t start = 0;
    // A bare `weight` says nothing.
    for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', start = dot + 1)) {
      for (const std::string& added : additions) {
        if (wanted.contains(added + name.substr(start))) ++votes[{name.substr(0, start), added}];
      }
    }
  }
  return std::ranges::max_element(
             votes, {},
             [](const auto& vote) {
               return std::pair(vote.second, -std::ssize(vote.first.dropped + vote.first.added));
             })
      ->first;
}

std::string first_and_more(const std::vector<std::string>& names) {
  return names.size() == 1 ? names[0] : fmt::format("{} and {} more", names[0], names.size() - 1);
}

// A grey or colour layer can be adapted to any number of channels.
bool differs_only_in_channels(Shape saved, const Shape& wanted) {
  if (saved.size() != 4 || (saved[1] != 1 && saved[1] != 3)) return false;
  saved[1] = wanted[1];
  return saved == wanted;
}

// Returns the fix for a first layer of the right width, or nothing.
std::string first_layer_hint(const Shape& saved, const Shape& wanted) {
  if (saved.size() != 4 || saved[0] != wanted[0]) return {};
  return saved[2] == wanted[2] ? fmt::format("set data.channels={}", saved[1])
                               : "leave model.stem at auto";
}

bool differs_only_in_classes(const Shape& a, const Shape& b) {
  return !a.empty() && a.size() == b.size() && std::equal(a.begin() + 1, a.end(), b.begin() + 1);
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

// Under the names that the model would have for them, had it no wrappers either.
RawTensors renamed(const std::vector<WantedTensor>& wanted, const RawTensors& saved,
                   std::vector<std::string>& unused_parts) {
  std::set<std::string> wanted_names;
  for (const WantedTensor& tensor : wanted) wanted_names.insert(unwrapped(tensor.name));
  RawTensors plain;
  for (const auto& [name, tensor] : saved) plain[unwrapped(name)] = tensor;

  const Renaming renaming = best_renaming(wanted_names, plain);
  RawTensors offered;
  for (const auto& [name, tensor] : plain) {
    const bool inside = name.starts_with(renaming.dropped);
    const std::string rest = inside ? name.substr(renaming.dropped.size()) : "";
    if (inside && (renaming.added.empty() || !is_head_of_some_model(first_part(rest)))) {
      offered[renaming.added + rest] = tensor;
    } else {
      add_once(unused_parts, first_part(inside ? rest : name));
    }
  }
  return offered;
}

}  // namespace

WeightMatch match_weights(const std::vector<WantedTensor>& wanted, const std::string& head,
                          const RawTensors& saved, const std::string& shown,
                          const std::string& saved_from) {
  if (saved.empty()) throw InputError(shown + " holds no tensors", "save the weights again");
  const auto misfit = [&](const std::string& problem, std::string hint = "") {
    if (hint.empty()) {
      hint = saved_from.empty()
                 ? "set model.name to the model that they were saved from, or to auto"
                 : fmt::format(
                       "they are those of a {0}: set model.name={0}, or choose a segmenter "
                       "that is built on it",
                       saved_from);
    }
    return InputError(fmt::format("the weights of {} do not fit the model: {}", shown, problem),
                      hint);
  };
  const auto first_layer =
      std::ranges::find(wanted, 4, [](const WantedTensor& tensor) { return tensor.shape.size(); });
  WeightMatch match;
  RawTensors offered = renamed(wanted, saved, match.unused_parts);
  std::set<std::string> offered_parts;
  for (const auto& [name, tensor] : offered) offered_parts.insert(first_part(name));
  const bool has_head = offered.contains(unwrapped(head));
  const bool is_segmenter = std::ranges::find(wanted, head, &WantedTensor::name)->shape.size() == 4;

  std::vector<std::string> missing;
  for (const WantedTensor& tensor : wanted) {
    const std::string name = unwrapped(tensor.name);
    const bool in_head = layer_of(tensor.name) == layer_of(head);
    const auto found = offered.extract(name);
    const bool is_first = &tensor == std::to_address(first_layer);
    const Shape shape = found ? found.mapped().shape : Shape();
    if (found &&
        (shape == tensor.shape || (is_first && differs_only_in_channels(shape, tensor.shape)))) {
      match.tensors[tensor.name] = found.mapped();
    } else if (in_head && (found ? differs_only_in_classes(shape, tensor.shape) : !has_head)) {
      if (found) match.other_head[tensor.name] = found.mapped();
      add_once(match.new_parts, layer_of(name));
    } else if (is_counter(name)) {
      continue;
    } else if (found) {
      throw misfit(fmt::format("{} is {} in the file and {} in the model", tensor.name,
                               fmt::join(shape, " x "), fmt::join(tensor.shape, " x ")),
                   is_first ? first_layer_hint(shape, tensor.shape) : "");
    } else if (is_segmenter && !has_head && !offered_parts.contains(first_part(name))) {
      add_once(match.new_parts, first_part(name));
    } else {
      missing.push_back(tensor.name);
    }
  }
  if (match.tensors.empty()) {
    throw misfit(fmt::format("they have names such as {}, and it has {}", saved.begin()->first,
                             wanted.front().name));
  }
  if (!missing.empty()) throw misfit("they lack " + first_and_more(missing));

  std::vector<std::string> surplus;
  for (const auto& [name, tensor] : offered) {
    if (is_head_of_some_model(first_part(name))) {
      add_once(match.unused_parts, first_part(name));
    } else if (!is_counter(name)) {
      surplus.push_back(name);
    }
  }
  if (!surplus.empty()) throw misfit("it has no place for " + first_and_more(surplus));
  return match;
}

}  // namespace ferry::detail
