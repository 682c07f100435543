#include <ferry/report/detail/gallery.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <ferry/base/log.h>
#include <ferry/base/parallel.h>
#include <ferry/base/text.h>
#include <ferry/data/dataset_view.h>
#include <ferry/image/encode.h>
#include <ferry/platform/resources.h>
#include <ferry/report/html.h>
#include <ferry/report/thumbnail.h>

namespace ferry::report {
namespace {

std::string image_tag(const std::string& png, bool is_coarse = false) {
  return fmt::format(R"(<img alt=""{} src="{}">)", is_coarse ? R"( class="coarse")" : "",
                     png_address(png));
}

}  // namespace

std::string Gallery::thumbnail_of(uint32_t sample) const try {
  if (samples_->holds_text()) {
    return fmt::format(R"(<blockquote dir="auto">{}</blockquote>)",
                       escape(shown_text(*samples_, sample)));
  }
  const Image small = thumbnail(*samples_, sample, decoding_);
  const auto [width, height] = small.view().size;
  return image_tag(encode_png(small.view()), std::max(width, height) <= kThumbnailSide / 2);
} catch (const Error& failure) {
  log::debug("report     no picture of " + samples_->name(sample) + ": " + failure.what());
  return {};
}

std::string Gallery::figure_of(const Example& example, std::string pictures) const {
  std::string captions;
  for (const Example::Caption& caption : example.captions) {
    captions +=
        fmt::format(R"(<div class="colour{0}" title="{1}"><b><bdi>{1}</bdi></b>{2}</div>)",
                    caption.is_prediction ? 1 : 0, escape(caption.text), escape(caption.value));
  }
  for (const std::string& png : example.pictures) pictures += image_tag(png);
  const std::string name = samples_->name(example.sample);
  return fmt::format(
      R"(<figure>{}{}<div class="name" title="{}"><bdi dir="ltr">{}</bdi></div></figure>)",
      pictures, captions, escape(name), escape(split(name, '/').back()));
}

void Gallery::update_thumbnails(const std::vector<Section>& sections, bool may_read) {
  constexpr int kMostThreads = 8;
  std::map<uint32_t, std::string> earlier = std::exchange(thumbnails_, {});
  std::vector<uint32_t> missing;
  for (const Section& section : sections) {
    for (const Example& example : section.examples) {
      if (!example.pictures.empty()) continue;
      thumbnails_.insert(earlier.extract(example.sample));
      if (thumbnails_.try_emplace(example.sample).second && may_read)
        missing.push_back(example.sample);
    }
  }
  // A page with no examples may have no dataset either.
  if (missing.empty()) return;
  // Masks come with images that may be too large to hold several of.
  const int threads = samples_->has_masks() ? 1 : std::min(usable_cores() / 2, kMostThreads);
  visit_in_parallel(missing.size(), threads,
                    [&](size_t at) { thumbnails_.at(missing[at]) = thumbnail_of(missing[at]); });
}

std::string Gallery::render(const std::vector<Section>& sections, int64_t epoch, bool may_read) {
  update_thumbnails(sections, may_read);
  std::string html;
  for (const Section& section : sections) {
    std::string figures;
    for (const Example& example : section.examples) {
      figures += figure_of(example, example.pictures.empty() ? thumbnails_[example.sample] : "");
    }
    if (!figures.empty()) {
      figures = fmt::format(R"(<div class="examples{}">{}</div>)",
                            samples_->holds_text()                     ? " texts"
                            : section.examples[0].pictures.size() == 2 ? " pairs"
                                                                       : "",
                            figures);
    }
    html += fmt::format(R"(<section class="card" id="{}"><h2>{}</h2><p>{}{}</p>{}{}</section>)",
                        section.id, escape(section.title),
                        epoch > 0 ? fmt::format("After epoch {}: ", epoch) : "",
                        escape(section.text), section.html, figures);
  }
  return html + '\n';
}

}  // namespace ferry::report
