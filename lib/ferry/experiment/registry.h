// Losses and datasets by name. `register_model` is in <ferry/models/registry.h>.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include <ferry/config/recipe.h>
#include <ferry/data/source.h>
#include <ferry/models/registry.h>
#include <ferry/train/task.h>

namespace ferry {

/// A dataset that is no images: all its samples, a row for each.
struct TensorSource {
  Batch train;
  /// Left empty, `data.val_fraction` of the training samples is held out.
  Batch val;
  /// Left empty for a task with classes, they are numbered up to the highest target.
  std::vector<std::string> classes;
};

namespace detail {
void add_loss(const std::string& name, Recipe<Task, ModelShape> recipe);
void add_dataset(const std::string& name, Recipe<Source, SourceOptions> recipe);
void add_dataset(const std::string& name, Recipe<TensorSource, SourceOptions> recipe);
}  // namespace detail

/// Makes `name` a value of `loss.name`; one that is taken is an Error. `make` returns a Task, given
/// a ModelShape; without a metric, it is judged as the config's `task` is. With `Options`, `make`
/// is given those first, and `declare(Keys&, Options&)` names their keys under `loss.options`.
template <class Options = void, class Make>
void register_loss(const std::string& name, Make make) {
  detail::add_loss(name, detail::recipe_of<Task, ModelShape, Options>(std::move(make)));
}

/// Likewise for `data.name` and `data.options`. `make` is given the SourceOptions, which hold
/// `data.root`, and returns a TensorSource, or for images a Source, of which only `train` must be
/// set. It runs with libtorch's generator seeded by the config.
template <class Options = void, class Make>
void register_dataset(const std::string& name, Make make) {
  using Call = std::conditional_t<std::is_void_v<Options>, std::invoke_result<Make, SourceOptions>,
                                  std::invoke_result<Make, Options, SourceOptions>>;
  using Product = typename Call::type;
  detail::add_dataset(name, detail::recipe_of<Product, SourceOptions, Options>(std::move(make)));
}

}  // namespace ferry
