#include <ferry/tasks/mask_writer.h>

#include <ATen/ops/empty.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <ATen/ops/zeros.h>

#include <ferry/base/log.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/loader/host/mask_reader.h>
#include <ferry/loader/host/output_size.h>
#include <ferry/report/mask_folder.h>
#include <ferry/train/sliding_window.h>

namespace ferry {
namespace {

// One image's results, on the host.
struct PredictedMask {
  PredictedMask(int64_t class_count, at::IntArrayRef size, bool keeps_probabilities)
      : classes(at::zeros(size, at::kByte)),
        probabilities(
            at::empty({keeps_probabilities ? class_count : 0, size[0], size[1]}, at::kHalf)) {}

  at::Tensor classes;
  at::Tensor probabilities;
};

PredictedMask segment(const PredictionJob& job, const Batch& batch) {
  PredictedMask mask(std::ssize(job.setup.names), batch.inputs.sizes().slice(2),
                     job.pictures.probabilities);
  job.task.infer.target<SlidingWindow>()->for_each_tile(job.model, batch, [&](const Tile& tile) {
    tile.part_of(mask.classes).copy_(tile.scores[0].argmax(0).to(at::kByte));
    if (job.pictures.probabilities)
      tile.part_of(mask.probabilities).copy_(tile.scores[0].softmax(0, at::kFloat));
  });
  return mask;
}

// Enlarges one class at a time, since a photo has no room for all of them in float32.
PredictedMask segment_at_size(const PredictionJob& job, const Batch& batch, Size image) {
  const Size input = output_size(job.samples.images->options());
  const Rect shown = job.samples.images->options().augment.crop == Crop::letterbox
                         ? letterbox_region(image, input)
                         : Rect::whole(input);
  const at::Tensor small = Tile{shown.y, shown.x, shown.height, shown.width}
                               .part_of(job.task.infer(job.model, batch).softmax(1, at::kFloat))
                               .cpu();
  const std::array<int64_t, 2> size{image.height, image.width};
  PredictedMask mask(small.size(1), size, job.pictures.probabilities);
  at::Tensor highest = at::zeros(size);
  for (int64_t label = 0; label < small.size(1); ++label) {
    const at::Tensor large = at::upsample_bilinear2d(small.narrow(1, label, 1), size, false)[0][0];
    mask.classes.masked_fill_(large.gt(highest), label);
    highest = at::maximum(highest, large);
    if (job.pictures.probabilities) mask.probabilities[label].copy_(large);
  }
  return mask;
}

at::Tensor original_pixels(const PredictionJob& job, uint32_t sample) {
  Record file;
  job.samples.dataset.read(sample, file);
  ImageDecoder decoder(decoding_of(job.samples.images->options()));
  Image colour;
  const ImageView image = convert_channels(decoder.decode(file.bytes), 3, colour);
  at::Tensor pixels = at::empty({image.size.height, image.size.width, 3}, at::kByte);
  image.copy_to(pixels.data_ptr<uint8_t>());
  return pixels;
}

// Returns whether the masks have to be enlarged.
bool enlarges_masks(const PredictionJob& job) {
  const Crop crop = job.samples.images->options().augment.crop;
  if (crop == Crop::scaled) return false;
  if (!job.pictures.full_size) {
    log::info("masks have the size of the model's input; --full-size gives them their images'");
  } else if (crop != Crop::none && crop != Crop::letterbox) {
    throw InputError("--full-size needs the whole of each image, and this run crops its centre",
                     "add augment.crop=none or augment.crop=letterbox");
  }
  return job.pictures.full_size;
}

}  // namespace

PredictionWriter make_mask_writer(const PredictionJob& asked) {
  PredictionJob job = asked;
  const bool enlarges = enlarges_masks(job);
  job.task.infer.target<SlidingWindow>()->prepare =
      job.samples.images->leave_large_images_as_bytes();
  const auto folder =
      std::make_shared<report::MaskFolder>(job.folder, job.samples.dataset, job.setup.names.size(),
                                           stored_values(job.samples.images->options().masks));
  return [job, enlarges, folder](const Batch& batch) {
    const uint32_t sample = job.samples.last[0];
    const at::Tensor pixels =
        enlarges ? original_pixels(job, sample)
                 : pixels_of(batch.inputs[0], job.samples.images->options()).cpu().contiguous();
    const auto [classes, probabilities] =
        enlarges ? segment_at_size(job, batch, view_of(pixels).size) : segment(job, batch);
    return std::vector<std::vector<std::string>>{folder->add(
        job.samples.dataset.name(sample), view_of(pixels), span_of(classes),
        {static_cast<const char*>(probabilities.const_data_ptr()), probabilities.nbytes()})};
  };
}

at::Tensor pixels_of(const at::Tensor& input, const LoaderOptions& options) {
  std::vector<at::Tensor> planes(3);
  for (size_t colour = 0; colour < 3; ++colour) {
    const size_t band = input.size(0) >= 3 ? colour : 0;
    const auto level = [&](const std::vector<double>& values) {
      return 255 * values[band % values.size()];
    };
    at::Tensor& plane = planes[colour] = input[static_cast<int64_t>(band)];
    if (plane.scalar_type() == at::kByte) continue;
    plane = plane.to(at::kFloat).mul(level(*options.std)).add_(level(*options.mean));
    plane = plane.round_().clamp_(0, 255).to(at::kByte);
  }
  return at::stack(planes, -1);
}

ImageView view_of(const at::Tensor& pixels) {
  const Size size{static_cast<int>(pixels.size(1)), static_cast<int>(pixels.size(0))};
  return ImageView::packed(pixels.const_data_ptr<uint8_t>(), size, 3);
}

std::span<const uint8_t> span_of(const at::Tensor& classes) {
  return {classes.const_data_ptr<uint8_t>(), classes.nbytes()};
}

}  // namespace ferry
