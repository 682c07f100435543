// The three forms of a check's result.
#pragma once

#include <string>
#include <vector>

#include <ferry/check/check.h>
#include <ferry/image/decode.h>

namespace ferry::check {

// Returns a few lines for each kind that has cases.
std::string as_text(const Result& result);

// Both also hold the `warnings` that opening the data gave. Only the JSON lists every case.
std::string as_json(const Result& result, const std::vector<std::string>& warnings);
std::string as_page(const Result& result, const std::vector<std::string>& warnings,
                    const DecodeOptions& decoding);

}  // namespace ferry::check
