#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ferry {

class Keys;

/// The target of a pixel that counts for nothing: void, or padding.
constexpr int64_t kIgnoredTarget = -100;

/// How a mask's pixels name classes.
enum class MaskEncoding {
  automatic,
  /// A grey value or palette index is the class.
  index,
  /// 0 and 255.
  binary,
  /// Below 128 and from there up, for binary masks that were blurred or saved as JPEG.
  threshold,
  /// By the table in `colors`.
  colors,
  /// By the table in `values`.
  table,
  /// Transparent and opaque.
  alpha,
};

/// What becomes of a value that the table does not list.
enum class OtherValues { automatic, error, ignore, nearest };

/// For a dataset with masks. `fit_to_data` fills those left empty.
struct MaskOptions {
  MaskEncoding encoding = MaskEncoding::automatic;
  /// Each class's, as "#804080" or "128 64 128".
  std::vector<std::string> colors;
  /// At most 255.
  std::optional<int> classes;
  std::vector<std::string> names;
  /// The value, or the place in `colors`, of void pixels; -1 for none.
  std::optional<int> ignore_index;
  /// Each class's share of the training pixels that are not void.
  std::vector<double> shares;
  /// Each class's stored values, as "7", "1-255" or "#804080", or several joined by "|".
  std::vector<std::string> values;
  OtherValues other_values = OtherValues::automatic;
  /// Whether a mask is turned by its image's EXIF orientation. If empty, the mask's size decides.
  std::optional<bool> turn;
};

/// Names the keys of the `data` section that fill `options`. LoaderOptions' `declare` calls it.
void declare(Keys& keys, MaskOptions& options);

/// Of fitted options: "class indices, 11 is void; sky: 17.5%, building: 24.2%, ...".
std::string describe(const MaskOptions& options);

}  // namespace ferry
