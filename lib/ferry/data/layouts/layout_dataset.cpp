#include <ferry/data/layouts/layout_dataset.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/hash.h>
#include <ferry/image/decode.h>

namespace ferry::detail {
namespace {

class LayoutDataset : public Dataset {
 public:
  LayoutDataset(const Origin& origin, const Layout& layout, std::vector<Sample> samples,
                Urgency urgency, std::string key, std::vector<std::string> groups)
      : items_(layout.pixels ? layout.pixels : origin.items),
        first_missing_(layout.pixels ? UINT32_MAX : origin.files->size()),
        missing_(layout.missing),
        samples_(std::move(samples)),
        urgency_(urgency),
        masks_(layout.has_mask_files() ? items_ : layout.drawn_masks),
        values_(layout.values),
        target_size_(values_ ? layout.classes.size() : 0),
        key_(std::move(key)),
        groups_(std::move(groups)),
        holds_text_(!layout.text_columns.empty()) {
    samples_.shrink_to_fit();
  }

  size_t size() const override { return samples_.size(); }
  int64_t label(size_t index) const override { return samples_.at(index).label; }
  std::string cache_key() const override { return key_; }

  bool holds_text() const override { return holds_text_; }
  std::string group_name(size_t index) const override {
    return groups_.empty() ? "" : groups_.at(index);
  }

  void read(size_t index, Record& record) const override {
    if (is_missing(index))
      throw InputError(name(index) + " is listed, but is not there",
                       "restore it, or delete its row");
    items_->read(samples_[index].item, record);
  }

  std::string name(size_t index) const override {
    const uint32_t item = samples_.at(index).item;
    return is_missing(index) ? missing_[item - first_missing_] : items_->name(item);
  }

  bool has_masks() const override { return masks_ != nullptr; }

  void read_mask(size_t index, Record& record) const override {
    if (!masks_) return Dataset::read_mask(index, record);
    masks_->read(samples_.at(index).target, record);
    if (!lacks_mask(index)) return;
    const Size size = read_image_header(record.bytes).upright_size();
    record.bytes.assign(size.area(), 0);
    record.raw = RawShape{size.height, size.width, 1};
  }

  std::string mask_name(size_t index) const override {
    if (lacks_mask(index)) return "(all background)";
    return masks_ ? masks_->name(samples_.at(index).target) : Dataset::mask_name(index);
  }

  size_t target_size() const override { return target_size_; }

  void read_target(size_t index, std::span<float> values) const override {
    std::copy_n(&values_->at(samples_.at(index).target * target_size_), target_size_,
                values.data());
  }

  uint64_t version(size_t index) const override {
    if (is_missing(index)) return hash_bytes(name(index));
    const uint64_t image = items_->version(samples_[index].item);
    return masks_ ? hash_bytes(bytes_of(image), masks_->version(samples_[index].target)) : image;
  }

  void will_read(std::span<const uint32_t> order) const override {
    if (!items_->wants_hints()) return;
    std::vector<uint32_t> items;
    items.reserve(order.size());
    for (const uint32_t index : order) {
      if (index >= size() || is_missing(index)) continue;
      items.push_back(samples_[index].item);
      if (masks_ == items_) items.push_back(samples_[index].target);
    }
    items_->will_read(urgency_, items);
  }

 private:
  bool is_missing(size_t index) const { return samples_.at(index).item >= first_missing_; }

  bool lacks_mask(size_t index) const {
    return masks_ == items_ && samples_.at(index).target == samples_[index].item;
  }

  std::shared_ptr<Items> items_;
  uint32_t first_missing_;
  std::vector<std::string> missing_;
  std::vector<Sample> samples_;
  Urgency urgency_;
  std::shared_ptr<const Items> masks_;
  std::shared_ptr<const std::vector<float>> values_;
  size_t target_size_;
  std::string key_;
  std::vector<std::string> groups_;
  bool holds_text_;
};

}  // namespace

std::shared_ptr<const Dataset> dataset_of(const Origin& origin, const Layout& layout,
                                          std::vector<Sample> samples, Urgency urgency,
                                          std::string cache_key, std::vector<std::string> groups) {
  return std::make_shared<LayoutDataset>(origin, layout, std::move(samples), urgency,
                                         std::move(cache_key), std::move(groups));
}

}  // namespace ferry::detail
