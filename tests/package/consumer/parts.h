#pragma once

#include <string>
#include <vector>

// Two classes of eight images, in a format that Ferry reads through OpenCV.
void write_bitmaps(const std::string& folder);

void train_briefly(const std::string& run, std::vector<std::string> overrides);
