#pragma once

namespace ferry {

/// The whole `train` program, with whatever has been registered:
///
///   int main(int argc, char** argv) {
///     ferry::register_model(...);
///     return ferry::train_main(argc, argv);
///   }
///
/// With `eval`, `predict`, `export` or `preview` as its first word, it is that command of `ferry`.
/// It takes over the process as a program does: it handles signals, and tunes malloc.
int train_main(int argc, char** argv) noexcept;

}  // namespace ferry
