#include <ferry/loader/text_batches.h>

#include <ATen/ops/arange.h>
#include <ATen/ops/zeros.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <future>

#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/platform/resources.h>
#include <ferry/tensor/text_batch.h>

namespace ferry {
namespace {

constexpr size_t kTextsAtOnce = 4096;

std::vector<Encoding> encode_some(const Dataset& texts, const WordPiece& tokenizer, int max_tokens,
                                  size_t first) {
  std::vector<Encoding> encodings;
  Record record;
  for (size_t index = first; index < std::min(first + kTextsAtOnce, texts.size()); ++index) {
    texts.read(index, record);
    encodings.push_back(tokenizer.encode(
        {reinterpret_cast<const char*>(record.bytes.data()), record.bytes.size()}, max_tokens));
  }
  return encodings;
}

// A GPU captures a graph for each shape of batch, so sizes are rounded up to a few. The number of
// tokens, which decides nearly all of the work, grows by an eighth at most, or else by under 64.
int64_t usual_room(uint64_t tokens) {
  const uint64_t step = std::max<uint64_t>(64, std::bit_floor(tokens) / 8);
  return static_cast<int64_t>((tokens + step - 1) / step * step);
}

int64_t usual_places(uint64_t longest) {
  return static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(longest, 64)));
}

}  // namespace

TextBatches::TextBatches(std::shared_ptr<const Dataset> texts, const WordPiece& tokenizer,
                         int max_tokens, const TensorBatchOptions& options, Split split,
                         at::Device device)
    : texts_(std::move(texts)),
      max_tokens_(max_tokens),
      device_(device),
      order_({.inputs = at::arange(static_cast<int64_t>(texts_->size()))}, options, split,
             at::kCPU) {
  const size_t threads = usable_cores();
  for (size_t first = 0; first < texts_->size();) {
    throw_if_stopped();
    std::vector<std::future<std::vector<Encoding>>> parts;
    for (; parts.size() < threads && first < texts_->size(); first += kTextsAtOnce) {
      parts.push_back(std::async(std::launch::async, encode_some, std::cref(*texts_),
                                 std::cref(tokenizer), max_tokens, first));
    }
    for (auto& part : parts) {
      for (const Encoding& encoding : part.get()) {
        ids_.insert(ids_.end(), encoding.ids.begin(), encoding.ids.end());
        starts_.push_back(std::ssize(ids_));
        first_lengths_.push_back(encoding.first_length);
        cut_ += encoding.was_cut;
      }
    }
  }
}

std::string TextBatches::describe() const {
  return fmt::format("{:.1f} tokens on average; {} of {} texts were cut at data.max_tokens={}",
                     static_cast<double>(ids_.size()) / static_cast<double>(texts_->size()),
                     human_count(cut_), human_count(texts_->size()), max_tokens_);
}

at::Tensor TextBatches::targets_of(const std::vector<uint32_t>& samples) const {
  const size_t each = texts_->target_size();
  const int64_t count = std::ssize(samples);
  at::Tensor targets = each == 0 ? at::empty({count}, at::kLong)
                                 : at::empty({count, static_cast<int64_t>(each)}, at::kFloat);
  for (size_t row = 0; row < samples.size(); ++row) {
    if (each == 0) {
      targets.data_ptr<int64_t>()[row] = texts_->label(samples[row]);
    } else {
      texts_->read_target(samples[row], {targets.data_ptr<float>() + row * each, each});
    }
  }
  return targets;
}

std::optional<Batch> TextBatches::next() {
  const std::optional<Batch> chosen = order_.next();
  if (!chosen) return std::nullopt;
  const auto* first = chosen->inputs.const_data_ptr<int64_t>();
  last_samples_.assign(first, first + chosen->size());
  const auto length_of = [&](uint32_t sample) { return starts_[sample + 1] - starts_[sample]; };
  int64_t places = 0;
  int64_t room = 0;
  for (const uint32_t sample : last_samples_) {
    places = std::max(places, length_of(sample));
    room += length_of(sample);
  }
  if (device_.is_cuda()) {
    places = std::min<int64_t>(usual_places(places), max_tokens_);
    room = usual_room(room);
  }

  // One tensor holds the ids, the mask and the types, so that they take one upload.
  const at::Tensor planes = at::zeros({3, chosen->size(), places}, at::kLong);
  auto values = planes.accessor<int64_t, 3>();
  for (int64_t row = 0; row < chosen->size(); ++row) {
    const uint32_t sample = last_samples_[row];
    for (int64_t place = 0; place < length_of(sample); ++place) {
      values[0][row][place] = ids_[starts_[sample] + place];
      values[1][row][place] = 1;
      values[2][row][place] = place >= first_lengths_[sample] ? 1 : 0;
    }
  }
  const auto upload = [&](const at::Tensor& host) {
    return device_.is_cuda() ? host.pin_memory().to(device_, /*non_blocking=*/true) : host;
  };
  const at::Tensor all = upload(planes);
  return TextInputs{all[0], all[1], all[2], room}.with_targets(upload(targets_of(last_samples_)));
}

}  // namespace ferry
