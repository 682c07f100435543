#include <ferry/loader/host/mask_options.h>

#include <fmt/core.h>

#include <set>

#include <ferry/base/text.h>
#include <ferry/config/keys.h>
#include <ferry/image/filter.h>
#include <ferry/loader/host/detail/mask_encoder.h>

namespace ferry {

void declare(Keys& keys, MaskOptions& options) {
  keys.about("How a mask's pixels stand for classes.")
      .choose<MaskEncoding>("mask_encoding", options.encoding,
                            {{"auto", MaskEncoding::automatic},
                             {"index", MaskEncoding::index},
                             {"binary", MaskEncoding::binary},
                             {"threshold", MaskEncoding::threshold},
                             {"colors", MaskEncoding::colors},
                             {"table", MaskEncoding::table},
                             {"alpha", MaskEncoding::alpha}});
  keys.with(detail::kFromData)
      .about("Each class's value, range or colour in the masks.")
      .add("mask_values", options.values);
  try {
    const detail::MaskTable table(options.values);
  } catch (const InputError& error) {
    keys.reject(
        "mask_values", error.what(),
        "write an entry for each class, as in [0, 7|8, 10-20] or [\"#000000\", \"#804080\"]");
  }
  keys.about("What happens to values that data.mask_values does not list.")
      .choose<OtherValues>("other_values", options.other_values,
                           {{"auto", OtherValues::automatic},
                            {"error", OtherValues::error},
                            {"void", OtherValues::ignore},
                            {"nearest", OtherValues::nearest}});
  keys.with(detail::kFromData)
      .about("Each class's colour in the masks.")
      .add("mask_colors", options.colors);
  std::set<Colour> seen;
  for (const std::string& text : options.colors) {
    const auto colour = detail::parse_colour(text);
    if (colour && seen.insert(*colour).second) continue;
    keys.reject("mask_colors",
                fmt::format("has `{}`{}", text, colour ? " twice" : ", which is not a colour"),
                "write one for each class, as in [0 0 0, 128 64 128]");
  }
  keys.about("Segmentation: the number of classes, with the background.")
      .add("num_classes", options.classes, Range::between(2, kVoid));
  keys.with(detail::kFromData)
      .about("Segmentation: the names of the classes.")
      .add("class_names", options.names);
  keys.about("The mask value that the loss ignores; -1 for none.")
      .add("ignore_index", options.ignore_index, Range::between(-1, 1 << 24));
  keys.about("Turns a mask by its photo's EXIF orientation.").add("turn_masks", options.turn);
  keys.with(detail::kFromData)
      .about("Each class's fraction of the training pixels. Ferry measures it.")
      .add("class_shares", options.shares, Range::between(0, 1));
}

std::string describe(const MaskOptions& options) {
  std::string text = "class indices";
  if (options.encoding == MaskEncoding::binary) text = "0 and 255";
  if (options.encoding == MaskEncoding::threshold) text = "below 128 and from there up";
  if (options.encoding == MaskEncoding::colors) text = "colours";
  if (options.encoding == MaskEncoding::table) text = "listed values";
  if (options.encoding == MaskEncoding::alpha) text = "transparent and opaque";
  const std::vector<std::string>& stored =
      options.encoding == MaskEncoding::table ? options.values : options.colors;
  const int ignored = options.ignore_index.value_or(-1);
  text += ignored < 0 ? ", none void" : fmt::format(", {} is void", ignored);
  std::vector<std::string> shares;
  for (size_t i = 0; i < options.shares.size() && i < options.names.size(); ++i) {
    const bool shows_value = i < stored.size() && stored[i] != options.names[i];
    shares.push_back(fmt::format("{}{}: {:.3g}%", options.names[i],
                                 shows_value ? " (" + stored[i] + ")" : "",
                                 100 * options.shares[i]));
  }
  return text + "; " + join(shares);
}

}  // namespace ferry
