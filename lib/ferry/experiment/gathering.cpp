#include <ferry/experiment/gathering.h>

#include <algorithm>
#include <set>

#include <ferry/dist/packet.h>
#include <ferry/dist/ranks.h>
#include <ferry/run/resume_rules.h>

namespace ferry {

void require_same_run(Ranks& ranks, const FlatSettings& settings) {
  if (!ranks.connected()) return;
  std::vector<std::string> facts;
  for (const auto& [key, value] : settings) {
    if (!belongs_to_host(key)) facts.push_back(c10::str(key, ": ", value));
  }
  ranks.require_same(facts);
}

report::Observations gather_observations(Ranks& ranks, report::Observations own) {
  if (!ranks.connected()) return own;
  PacketWriter sent;
  sent.put(own.predictions, own.pixels);
  for (const report::MaskExample& example : own.examples) {
    sent.put(example.sample, example.size, example.pixels, example.truth, example.guess);
  }
  report::Observations all;
  for (const std::string& bytes : ranks.gather(sent.take())) {
    PacketReader received(bytes);
    received.get(own.predictions, own.pixels);
    all.predictions.insert(all.predictions.end(), own.predictions.begin(), own.predictions.end());
    for (const auto& [cell, count] : own.pixels) all.pixels[cell] += count;
    while (!received.at_end()) {
      report::MaskExample& example = all.examples.emplace_back();
      received.get(example.sample, example.size, example.pixels, example.truth, example.guess);
    }
  }
  std::ranges::sort(all.examples, {}, &report::MaskExample::sample);
  return all;
}

std::vector<std::string> gather_names(Ranks& ranks, const std::vector<std::string>& own) {
  std::set<std::string> all;
  for (const std::string& bytes : ranks.gather(pack(own))) {
    for (std::string& name : unpack<std::vector<std::string>>(bytes)) all.insert(std::move(name));
  }
  return {all.begin(), all.end()};
}

}  // namespace ferry
