#pragma once

#include <memory>
#include <string>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/image/decode.h>
#include <ferry/report/findings.h>

namespace ferry::report {

// Says what the colours of an example's captions mean.
constexpr const char* kCaptionKeys = R"(<p class="keys"><span class="key colour0">label</span>)"
                                     R"(<span class="key colour1">prediction</span></p>)";

// Returns a page in the style of report.html that has only warnings and sections.
std::string sections_page(const std::string& title, const std::vector<std::string>& warnings,
                          const std::vector<Section>& sections,
                          std::shared_ptr<const Dataset> samples, const DecodeOptions& decoding);

}  // namespace ferry::report
