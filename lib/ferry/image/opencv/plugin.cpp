#include <ferry/image/opencv/plugin.h>

#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

#include <climits>

const char* ferry_opencv_decode(const uint8_t* file, size_t bytes, FerryAllocate allocate,
                                void* context) noexcept try {
  if (bytes > INT_MAX) return "larger than 2 GiB";
  const cv::Mat image =
      cv::imdecode(cv::_InputArray(file, static_cast<int>(bytes)), cv::IMREAD_UNCHANGED);
  if (image.empty()) return "damaged, or of a kind that OpenCV cannot read";
  if (image.depth() != CV_8U && image.depth() != CV_16U) {
    return "made of signed or floating-point values";
  }
  int channels = image.channels() >= 3 ? image.channels() : 1;
  uint8_t* values = allocate(context, image.cols, image.rows, channels, image.depth() == CV_16U);
  if (values == nullptr) return "too large";
  cv::Mat target(image.rows, image.cols, CV_MAKETYPE(image.depth(), channels), values);
  const int grey[] = {0, 0};
  const int bgr_to_rgb[] = {2, 0, 1, 1, 0, 2, 3, 3};
  cv::mixChannels(&image, 1, &target, 1, channels >= 3 ? bgr_to_rgb : grey, channels);
  return nullptr;
} catch (...) {
  return "damaged, or of a kind that OpenCV cannot read";
}
