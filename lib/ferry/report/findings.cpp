#include <ferry/report/findings.h>

#include <algorithm>
#include <cmath>

#include <ferry/report/detail/html.h>

namespace ferry::report {
namespace {

constexpr size_t kWorstKept = 16;

std::pair<float, uint32_t> rank_of(const Prediction& prediction) {
  const float score = prediction.log_truth_probability;
  return {std::isnan(score) ? -INFINITY : score, prediction.sample};
}

}  // namespace

Findings examine(const Observations& seen, int64_t epoch) {
  Findings findings{.epoch = epoch, .of_pixels = !seen.pixels.empty(), .confusion = seen.pixels};
  for (const MaskExample& example : seen.examples) {
    const ImageView image = ImageView::packed(example.pixels.data(), example.size, 3);
    findings.overlays.push_back({example.sample, png_address(overlay_png(image, example.truth)),
                                 png_address(overlay_png(image, example.guess))});
  }
  const std::vector<Prediction>& predictions = seen.predictions;
  for (const Prediction& one : predictions) ++findings.confusion[{one.truth, one.guess}];
  findings.worst.resize(std::min(kWorstKept, predictions.size()));
  std::ranges::partial_sort_copy(predictions, findings.worst, {}, rank_of, rank_of);
  return findings;
}

std::vector<ClassScore> score_classes(const Findings& findings, size_t classes) {
  std::vector<ClassScore> scores(classes);
  for (const auto& [cell, count] : findings.confusion) {
    scores.at(cell.first).samples += count;
    scores.at(cell.second).predicted += count;
    if (cell.first == cell.second) scores[cell.first].right += count;
  }
  return scores;
}

}  // namespace ferry::report
