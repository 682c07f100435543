// The one function of libferry_opencv.so.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

// Returns where to write that many packed values, of one or two bytes each; null to give up. It may
// lower `channels` from 4 to 3.
using FerryAllocate = uint8_t* (*)(void* context, int width, int height, int& channels, bool deep);

// Decodes to grey, RGB or RGBA. Returns null, or else why it could not.
const char* ferry_opencv_decode(const uint8_t* file, size_t bytes, FerryAllocate allocate,
                                void* context) noexcept;
}
