// Ferry's own logger: standard error, and a run's train.log. spdlog's default logger is left alone.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ferry::log {

// Only to the log file.
void debug(std::string_view message);
void info(std::string_view message);
void warn(std::string_view message);
void error(std::string_view message, std::string_view hint = {});

// Whether standard error can show a line that is redrawn in place.
bool on_terminal();

// On a terminal, keeps `line` below the log until replaced; an empty one removes it.
void status(std::string_view line);

// Copies the log into a file while it lives, starting with the lines logged since the last one.
class ToFile {
 public:
  explicit ToFile(const std::filesystem::path& file);
  ~ToFile();
  ToFile(const ToFile&) = delete;
  ToFile& operator=(const ToFile&) = delete;
};

}  // namespace ferry::log
