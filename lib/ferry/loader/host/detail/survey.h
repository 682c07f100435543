// Looking at a part of a dataset, to fit options to it.
#pragma once

#include <functional>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/image/decode.h>
#include <ferry/loader/host/options.h>

namespace ferry::detail {

// Calls `visit` from several threads, for indices spread evenly over the dataset. An InputError
// from it is left for the loader to meet and name, unless every call ends in one.
void visit_samples(const Dataset& dataset, size_t count, const std::function<void(size_t)>& visit);

struct Survey {
  struct Entry : ImageFacts {
    std::string name;
  };

  Survey(const Dataset& dataset, size_t count);

  Size typical() const { return sizes[sizes.size() / 2]; }

  // From the smallest to the largest.
  std::vector<Size> sizes;
  bool colour = false;
  bool is_deep = false;
  // In the order of their names.
  std::vector<Entry> images;
};

void fit_decoding(LoaderOptions& options, const Survey& survey);
void fit_masks(MaskOptions& options, const Dataset& train, const Dataset* val);

}  // namespace ferry::detail
