#include <png.h>

#include <cmath>

#include <ferry/loader/host/detail/preparation.h>

#include "loader/host/consumer.h"
#include "loader/host/datasets.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::test;

namespace {

LoaderOptions fitted_to(const Dataset& data, LoaderOptions options = {}) {
  fit_to_data(options, data);
  return options;
}

}  // namespace

TEST_CASE("digits keep their size and one channel, and are never flipped") {
  const LoaderOptions options = fitted_to(*noise(50, 28, 28, 1));
  CHECK(describe(options) == "28x28 grey, padded crop");
  CHECK(options.center_crop == 1);
  // Those of a uniform distribution.
  CHECK(options.mean->at(0) == Approx(0.5).margin(0.005));
  CHECK(options.std->at(0) == Approx(0.29).margin(0.005));
}

TEST_CASE("small colour images get CIFAR's recipe, and photos ImageNet's") {
  const LoaderOptions small = fitted_to(*noise(10, 32, 32));
  CHECK(describe(small) == "32x32 colour, padded crop, flip");
  CHECK(small.augment.padding == 4);
  const LoaderOptions photos = fitted_to(*noise(3, 300, 400));
  CHECK(describe(photos) == "224x224 colour, random resized crop, flip");
  CHECK(photos.center_crop == 0.875);
  CHECK(photos.mean == std::vector{0.485, 0.456, 0.406});
}

TEST_CASE("one colour image among grey ones keeps the colour") {
  const auto data = noise(100, 28, 28, 1);
  data->records[1] = noise(1, 28, 28)->records[0];
  CHECK(fitted_to(*data).channels == 3);
}

TEST_CASE("what the user set is kept, and fitted options read nothing") {
  const auto data = noise(10, 28, 28, 1);
  const LoaderOptions options =
      fitted_to(*data, {.augment = {.flip = 1}, .image_size = 64, .channels = 3});
  CHECK(describe(options) == "64x64 colour, padded crop, flip");
  CHECK(options.mean->size() == 3);
  data->reads = 0;
  CHECK(fitted_to(*data, options).mean == options.mean);
  CHECK(data->reads == 0);
}

TEST_CASE("data with nothing readable is refused with an example") {
  Samples data;
  CHECK_CONTAINS(input_error_of([&] { fitted_to(data); }), "no samples");
  data.add_file(std::string("\0\0\0\x18", 4) + "ftypheic");
  CHECK_CONTAINS(input_error_of([&] { fitted_to(data); }), "file0: a HEIC or AVIF file");
}

TEST_CASE("only an image far larger than any crop needs is reduced") {
  LoaderOptions options = fitted_options(1, 224, Crop::random_resized);
  const auto reduction = [&](Size size, Split split = Split::training) {
    return detail::Preparation(options, split).steps_for(size).reduction;
  };
  CHECK(reduction({500, 375}) == 1);
  CHECK(reduction({1600, 1200}) == 1);
  CHECK(reduction({4000, 3000}) == 4);
  CHECK(reduction({1000, 750}, Split::validation) == 1);
  CHECK(reduction({4000, 3000}, Split::validation) == 4);
  options.augment.crop_scale = {0.5, 1};
  CHECK(reduction({4000, 3000}) == 8);
  options.full_resolution = true;
  CHECK(reduction({4000, 3000}) == 1);
}

TEST_CASE("16-bit images share one range, which a hot pixel does not stretch") {
  const auto [low, high, range_low, range_high] =
      GENERATE(std::array{100, 3000, 0, 4095}, std::array{0, 65'000, 0, 65'535},
               std::array{29'000, 31'000, 28'500, 31'500});
  constexpr int kSide = 120;
  std::vector<uint16_t> values(kSide * kSide, high);
  std::fill_n(values.begin(), values.size() / 2, low);
  values[77] = 65'535;
  png_image png{
      .version = PNG_IMAGE_VERSION, .width = kSide, .height = kSide, .format = PNG_FORMAT_LINEAR_Y};
  std::string file(2 * values.size(), '\0');
  png_alloc_size_t bytes = file.size();
  REQUIRE(png_image_write_to_memory(&png, file.data(), &bytes, 0, values.data(), 0, nullptr) != 0);
  const auto data = std::make_shared<Samples>();
  data->add_file(file);

  const LoaderOptions options = fitted_to(*data, {.channels = 3});
  CHECK(options.intensity_range == std::array<double, 2>{1.0 * range_low, 1.0 * range_high});
  CHECK(run_epochs(data, options, 1, Split::validation)[0].pixels.back() ==
        std::lround(255.0 * (high - range_low) / (range_high - range_low)));
}
