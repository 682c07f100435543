// How the `register_` functions hold a factory together with the type of its options.
#pragma once

#include <any>
#include <functional>
#include <type_traits>
#include <utility>

#include <ferry/base/error.h>
#include <ferry/config/keys.h>

namespace ferry::detail {

template <class Product, class Context>
struct Recipe {
  // Names the keys of the `options` section, starting from the defaults where there are none yet.
  std::function<void(Keys&, std::any& options)> declare_options;
  std::function<Product(const std::any& options, const Context&)> make;
};

template <class Product, class Context, class Options, class Make>
Recipe<Product, Context> recipe_of(Make make) {
  if constexpr (std::is_void_v<Options>) {
    return {[](Keys&, std::any&) {},
            [make](const std::any&, const Context& context) -> Product { return make(context); }};
  } else {
    static_assert(
        requires(Keys& keys, Options& options) { declare(keys, options); },
        "define `void declare(ferry::Keys&, Options&)` in the namespace of Options");
    const auto declare_options = [](Keys& keys, std::any& held) {
      if (std::any_cast<Options>(&held) == nullptr) held = Options{};
      keys.section("options", [&](Keys& own) { declare(own, std::any_cast<Options&>(held)); });
    };
    return {declare_options, [make](const std::any& held, const Context& context) -> Product {
              if (!held.has_value()) return make(Options{}, context);
              if (const auto* options = std::any_cast<Options>(&held)) {
                return make(*options, context);
              }
              throw Error("these options are not of the type that was registered");
            }};
  }
}

}  // namespace ferry::detail
