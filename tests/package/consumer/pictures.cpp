#include <opencv2/imgcodecs.hpp>
#include <spdlog/spdlog.h>

#include <filesystem>

#include "parts.h"

void write_bitmaps(const std::string& folder) {
  for (int index = 0; index < 16; ++index) {
    const std::string label = folder + (index % 2 == 0 ? "/dark/" : "/light/");
    std::filesystem::create_directories(label);
    const cv::Mat image(28, 28, CV_8UC1, cv::Scalar(index + index % 2 * 200));
    cv::imwrite(label + std::to_string(index) + ".bmp", image);
  }
  spdlog::info("the project's own logger speaks");
}
