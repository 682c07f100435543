#pragma once

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/data/layouts/label_list.h>
#include <ferry/data/layouts/layout.h>

namespace ferry::detail {

// Gives the rows of one list their targets, by the layout's classes.
class Labeller {
 public:
  Labeller(const LabelList& list, Layout& layout) : list_(list), layout_(layout) {
    for (const std::string& name : layout.classes) labels_.emplace(name, labels_.size());
    for (const std::string& name : list.targets.names) places_.push_back(class_of(name, list.file));
    if (!layout.values || list.targets.tags_are_named || places_.size() == layout.classes.size())
      return;
    log::warn(list.file +
              " lacks some columns of the training list; their values count as unknown");
  }

  Sample sample_of(uint32_t item, const LabelList::Row& row) {
    if (!layout_.values)
      return {item, class_of(row.label, fmt::format("{}:{}", list_.file, row.line))};
    std::vector<float>& values = *layout_.values;
    const size_t first = values.size();
    const std::span<const float> own = values_of(row);
    values.resize(first + layout_.classes.size(),
                  list_.targets.tags_are_named && !std::isnan(own[0]) ? 0 : NAN);
    for (size_t at = 0; at < own.size(); ++at) values[first + places_[at]] = own[at];
    return {.item = item, .target = static_cast<uint32_t>(first / layout_.classes.size())};
  }

  // For a row that names the same file as `earlier` does. It may only add tags, or repeat that row.
  void add_to(const Sample& sample, const LabelList::Row& earlier, const LabelList::Row& row) {
    const Sample other = sample_of(sample.item, row);
    bool differs = other.label != sample.label;
    if (layout_.values) {
      std::vector<float>& values = *layout_.values;
      const size_t size = layout_.classes.size();
      for (size_t at = 0; at < size; ++at) {
        float& value = values[sample.target * size + at];
        const float added = values[other.target * size + at];
        differs |= !list_.targets.tags_are_named && std::islessgreater(value, added);
        value = std::fmax(value, added);
      }
      values.resize(values.size() - size);
    }
    if (!differs) return;
    const std::string place = fmt::format("{}:{}: {}", list_.file, row.line, row.path);
    if (layout_.values) {
      throw InputError(fmt::format("{} has other values here than on line {}", place, earlier.line),
                       "give each image one row");
    }
    throw InputError(fmt::format("{} is labelled `{}` here and `{}` on line {}", place, row.label,
                                 earlier.label, earlier.line),
                     "give each image one label; for several, use multilabel.yaml");
  }

 private:
  std::span<const float> values_of(const LabelList::Row& row) const {
    return std::span(list_.targets.values).subspan(row.target * places_.size(), places_.size());
  }

  int32_t class_of(const std::string& name, const std::string& place) {
    if (const auto known = labels_.find(name); known != labels_.end()) return known->second;
    if (const std::optional<int32_t> label = find_class(layout_.classes, name))
      return labels_[name] = *label;
    throw InputError(fmt::format("{}: no training sample has the label `{}`", place, name),
                     "correct the label, or add training samples for it");
  }

  const LabelList& list_;
  Layout& layout_;
  std::map<std::string, int32_t> labels_;
  // Where each of the list's tags or numbers stands among the layout's.
  std::vector<int32_t> places_;
};

}  // namespace ferry::detail
