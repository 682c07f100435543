#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <ferry/data/dataset.h>

namespace ferry {

// Another dataset's samples, passed on as they are. A subclass picks some, or changes their
// targets.
class DatasetView : public Dataset {
 public:
  explicit DatasetView(std::shared_ptr<const Dataset> whole) : whole_(std::move(whole)) {}

  size_t size() const override { return whole_->size(); }
  int64_t label(size_t index) const override { return whole_->label(in_whole(index)); }
  void read(size_t index, Record& record) const override { whole_->read(in_whole(index), record); }
  std::string name(size_t index) const override { return whole_->name(in_whole(index)); }

  bool has_masks() const override { return whole_->has_masks(); }
  void read_mask(size_t index, Record& record) const override {
    whole_->read_mask(in_whole(index), record);
  }
  std::string mask_name(size_t index) const override { return whole_->mask_name(in_whole(index)); }

  size_t target_size() const override { return whole_->target_size(); }
  void read_target(size_t index, std::span<float> values) const override {
    whole_->read_target(in_whole(index), values);
  }

  std::string cache_key() const override { return whole_->cache_key(); }
  uint64_t version(size_t index) const override { return whole_->version(in_whole(index)); }

  void will_read(std::span<const uint32_t> order) const override {
    std::vector<uint32_t> translated;
    translated.reserve(order.size());
    for (const uint32_t index : order) translated.push_back(in_whole(index));
    whole_->will_read(translated);
  }

  std::string group_name(size_t index) const override {
    return whole_->group_name(in_whole(index));
  }
  bool holds_text() const override { return whole_->holds_text(); }

  const std::shared_ptr<const Dataset>& whole() const { return whole_; }
  virtual size_t in_whole(size_t index) const { return index; }

 private:
  std::shared_ptr<const Dataset> whole_;
};

class Subset final : public DatasetView {
 public:
  Subset(std::shared_ptr<const Dataset> whole, std::vector<int64_t> indices,
         std::string cache_key = {})
      : DatasetView(std::move(whole)), indices_(std::move(indices)), key_(std::move(cache_key)) {}

  size_t size() const override { return indices_.size(); }
  std::string cache_key() const override { return key_; }
  size_t in_whole(size_t index) const override { return indices_.at(index); }

 private:
  std::vector<int64_t> indices_;
  std::string key_;
};

// Returns the dataset that this one is a Subset of, or else itself.
inline std::shared_ptr<const Dataset> whole_of(const std::shared_ptr<const Dataset>& part) {
  const auto* subset = dynamic_cast<const Subset*>(part.get());
  return subset != nullptr ? subset->whole() : part;
}

inline size_t place_in_whole(const Dataset& part, size_t index) {
  const auto* subset = dynamic_cast<const Subset*>(&part);
  return subset != nullptr ? subset->in_whole(index) : index;
}

// Returns a sample of a dataset that holds text, as people should see it.
inline std::string shown_text(const Dataset& texts, size_t index) {
  Record record;
  texts.read(index, record);
  std::string text(record.bytes.begin(), record.bytes.end());
  if (const size_t end = text.find('\0'); end != text.npos) text.replace(end, 1, " [SEP] ");
  return text;
}

}  // namespace ferry
