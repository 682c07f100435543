#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/augment/options.h>
#include <ferry/loader/host/mask_options.h>

namespace ferry {

class Dataset;
class Keys;
namespace detail {
class SharedCache;
}

/// Training shuffles, augments and drops an epoch's remainder. Validation does none of these.
enum class Split { training, validation };

/// Where decoded pixels are kept. `automatic` fills the GPU, then RAM, then the disk, and keeps
/// JPEGs compressed where pixels would not fit. `files` keeps only compressed JPEGs.
enum class PixelCache { automatic, gpu, ram, disk, off, files };

/// When the GPU decodes JPEGs. `automatic` is while the CPU cannot keep up.
enum class GpuDecode { automatic, always, off };

/// It has no effect: see GpuDecode.
enum class Nvjpeg { off, hardware, hybrid };

/// What shows through transparent pixels. `none` drops alpha, and shows the colours under it.
enum class Background { automatic, white, black, none };

struct LoaderOptions {
  int batch_size = 64;
  uint64_t seed = 0;
  /// Draws every class equally often.
  bool balance_classes = false;
  AugmentOptions augment;

  /// What the model is given. `fit_to_data` fills those left empty.
  /// `image_size` is the height, and also the width unless `image_width` is set.
  std::optional<int> image_size;
  /// 1 is grey, and 3 is colour. Any other number up to 16 takes that many bands.
  std::optional<int> channels;
  /// One value, or one a channel, on a scale of 0 to 1.
  std::optional<std::vector<double>> mean;
  std::optional<std::vector<double>> std;
  /// The share of the short side that the centre crop keeps.
  std::optional<double> center_crop;
  /// The values that become black and white, in images of more than 8 bits.
  std::optional<std::array<double, 2>> intensity_range;
  /// Otherwise an image far larger than any crop needs is decoded at a half, a quarter and so on.
  bool full_resolution = false;
  MaskOptions masks;
  /// It has no effect: see `gpu_decode`.
  Nvjpeg nvjpeg = Nvjpeg::off;

  /// The share of unreadable images beyond which loading stops.
  double max_unreadable = 0.01;
  /// What that is a share of, where the data has several splits. Set by `fit_to_data`.
  size_t total_samples = 0;

  /// None of the following changes a batch.
  std::optional<int> workers;
  PixelCache cache = PixelCache::automatic;
  /// Ceilings in GiB, below what the machine has to spare.
  std::optional<double> cache_gpu_gib;
  std::optional<double> cache_ram_gib;
  bool pin_memory = true;
  /// How many batches the workers may run ahead; with 0, each is begun when it is asked for.
  std::optional<int> prefetch;
  /// How long to wait, with no sample arriving, before giving up.
  double stall_seconds = 300;

  /// For inputs that are not square. It needs `image_size`.
  std::optional<int> image_width;

  /// The bands that become the channels, numbered from 1. If empty, they are the first ones.
  std::vector<int> bands;
  /// If not empty, these replace `intensity_range` with a range for each channel.
  std::vector<double> band_low;
  std::vector<double> band_high;
  Background background = Background::automatic;
  /// It changes no batch.
  GpuDecode gpu_decode = GpuDecode::automatic;

  // For Ferry's own use. Validation then takes its centre crop from the pixels that training
  // caches, so that a sample which changes sides between folds is decoded only once.
  bool validates_from_training_pixels = false;
  // For Ferry's own use. It changes no batch.
  std::shared_ptr<detail::SharedCache> shared_cache;
};

/// Names the keys of the `data` section that fill `options`: all but the seed and the
/// augmentation.
void declare(Keys& keys, LoaderOptions& options);

/// Looks at a sample of `train` and settles every option that affects results and is still
/// automatic. With none left, it reads nothing.
void fit_to_data(LoaderOptions& options, const Dataset& train, const Dataset* val = nullptr);

/// Of fitted options: "224x224 colour, random resized crop, flip".
std::string describe(const LoaderOptions& options);

}  // namespace ferry
