#pragma once

#include <functional>
#include <string_view>

namespace ferry {

enum class LogLevel { info, warning, error };

using LogHandler = std::function<void(LogLevel level, std::string_view line)>;

/// Sends Ferry's messages to `handler` instead of standard error, and turns the progress bar off.
/// It is called from any thread, one at a time, and must not throw or call Ferry. An empty one
/// restores standard error. A run's train.log is written either way.
void set_log_handler(LogHandler handler);

}  // namespace ferry
