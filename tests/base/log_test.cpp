#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <sstream>

#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/log_handler.h>

#include "support/test.h"

using namespace ferry;

TEST_CASE("the log goes to a handler and its file, and leaves a program's own spdlog alone") {
  std::ostringstream hosts_log;
  const auto original = spdlog::default_logger();
  const auto hosts = std::make_shared<spdlog::logger>(
      "ferry", std::make_shared<spdlog::sinks::ostream_sink_mt>(hosts_log));
  hosts->set_pattern("host: %v");
  hosts->set_level(spdlog::level::err);
  spdlog::set_default_logger(hosts);

  std::vector<std::pair<LogLevel, std::string>> lines;
  set_log_handler([&](LogLevel level, std::string_view line) { lines.emplace_back(level, line); });
  const test::TempDir folder;
  {
    const log::ToFile file(folder / "log");
    log::debug("detail");
    log::info("news");
    log::warn("doubt");
    log::error("fault", "fix");
  }
  set_log_handler({});
  spdlog::info("too low");
  spdlog::error("its own");

  CHECK(lines == decltype(lines){{LogLevel::info, "news"},
                                 {LogLevel::warning, "warning: doubt"},
                                 {LogLevel::error, "error: fault"},
                                 {LogLevel::error, "hint: fix"}});
  CHECK_CONTAINS(read_file(folder / "log"), "detail");
  CHECK(spdlog::default_logger() == hosts);
  CHECK(hosts_log.str() == "host: its own\n");
  spdlog::set_default_logger(original);
}
