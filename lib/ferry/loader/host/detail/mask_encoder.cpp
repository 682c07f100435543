#include <ferry/loader/host/detail/mask_encoder.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/text.h>
#include <ferry/data/record_pixels.h>
#include <ferry/image/filter.h>

namespace ferry::detail {

MaskPart part_for(MaskEncoding encoding) {
  if (encoding == MaskEncoding::alpha) return MaskPart::alpha;
  return encoding == MaskEncoding::table ? MaskPart::colours : MaskPart::values;
}

void read_mask(const Dataset& dataset, size_t index, MaskPart part, Record& record, Mask& mask) {
  try {
    dataset.read_mask(index, record);
    if (record.raw && part == MaskPart::alpha) throw InputError("it has no alpha");
    record.raw ? adopt_mask(raw_pixels(record), mask) : decode_mask(record.bytes, mask, part);
  } catch (const InputError& error) {
    throw InputError(fmt::format("its mask {}: {}", dataset.mask_name(index), error.what()));
  }
}

MaskEncoder::MaskEncoder(const MaskOptions& options) : options_(options), table_(options.values) {
  for (size_t place = 0; place < options.colors.size(); ++place) {
    const auto colour = parse_colour(options.colors[place]);
    if (!colour) throw InputError(fmt::format("`{}` is not a colour", options.colors[place]));
    places_.emplace(*colour, place);
  }
}

std::optional<uint32_t> MaskEncoder::look_up(const MaskValue& value) const {
  if (options_.encoding == MaskEncoding::index) return value.number;
  if (!value.colour) return std::nullopt;
  const Colour colour = *value.colour;
  if (options_.encoding == MaskEncoding::colors) {
    const auto found = places_.find(colour);
    return found == places_.end() ? std::nullopt : std::optional(found->second);
  }
  if (options_.encoding != MaskEncoding::binary) return (colour & 0x808080) != 0;
  if (colour != 0 && colour != grey_colour(255)) return std::nullopt;
  return colour != 0;
}

uint8_t MaskEncoder::encode_by_table(const MaskValue& value, const std::string& file) const {
  if (value.number && static_cast<int>(*value.number) == options_.ignore_index) return kVoid;
  const auto label =
      options_.other_values == OtherValues::nearest ? table_.nearest(value) : table_.find(value);
  if (label) return *label;
  if (options_.other_values == OtherValues::ignore) return kVoid;
  throw WrongMask(fmt::format("the mask {} has {}, which is not in data.mask_values=[{}]", file,
                              value.text(), join(options_.values)),
                  "add it there, or set data.other_values to `void` or `nearest`");
}

uint8_t MaskEncoder::encode(const MaskValue& value, const std::string& file) const {
  if (options_.encoding == MaskEncoding::table) return encode_by_table(value, file);
  const auto index = look_up(value);
  if (index && static_cast<int>(*index) == options_.ignore_index) return kVoid;
  if (index && static_cast<int>(*index) < *options_.classes) return *index;

  const auto wrong = [&](const std::string& what, const std::string& why, const std::string& fix) {
    return WrongMask(fmt::format("the mask {} has {}, {}", file, what, why),
                     "mend the mask, or " + fix);
  };
  if (index) {
    throw wrong(
        value.text(), fmt::format("but the classes are 0 to {}", *options_.classes - 1),
        fmt::format("raise data.num_classes, or if it is void set data.ignore_index={}", *index));
  }
  if (options_.encoding == MaskEncoding::colors) {
    throw wrong(value.colour ? "the colour " + colour_text(*value.colour) : value.text(),
                "which is no class's", "list every class's colour in data.mask_colors");
  }
  if (options_.encoding == MaskEncoding::index) {
    throw wrong(value.text(), "where class indices are expected", "set data.mask_encoding=colors");
  }
  throw wrong(value.text(), "where 0 or 255 is expected",
              "if its edges were blurred set data.mask_encoding=threshold");
}

ImageView MaskEncoder::encode(const Mask& mask, const std::string& file, Image& classes) const {
  uint8_t* out = classes.reshape(mask.size, 1);
  uint8_t known = 0;
  for (size_t i = 0; i < mask.values.size(); ++i) {
    if (i == 0 || mask.values[i] != mask.values[i - 1]) {
      known = encode(MaskValue::of(mask, mask.values[i]), file);
    }
    out[i] = known;
  }
  return classes.view();
}

std::string MaskEncoder::key() const {
  return fmt::format(" masks {} {} {} {} {} {}", static_cast<int>(options_.encoding),
                     *options_.classes, *options_.ignore_index, join(options_.colors),
                     join(options_.values), static_cast<int>(options_.other_values));
}

}  // namespace ferry::detail
