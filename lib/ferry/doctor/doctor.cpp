#include <ferry/doctor/doctor.h>

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include <ferry/base/locations.h>
#include <ferry/base/text.h>
#include <ferry/doctor/checks/checks.h>
#include <ferry/doctor/detail/isolated.h>
#include <ferry/doctor/detail/snapshot.h>

namespace ferry::doctor {
namespace {

struct Check {
  const char* name;
  void (*run)(Exam&);
  // Longer than the probes that it waits for, which can say more about a hang.
  double timeouts;
};

const std::vector<Check> kChecks{
    {"platform", check_platform, 1},         {"GPU", check_gpu, 20},
    {"WSL settings", check_wsl_settings, 1}, {"memory", check_memory, 1},
    {"variables", check_variables, 1},       {"disk", check_disks, 1},
    {"experiment", check_experiment, 5},
};

// Findings quote files, whose control characters would upset both a terminal and this format.
std::string encode(const Finding& finding) {
  std::string text;
  for (std::string field : {std::to_string(static_cast<int>(finding.level)), finding.id,
                            finding.message, finding.fix}) {
    std::erase_if(field, [](unsigned char letter) { return letter < ' ' && letter != '\n'; });
    text.append(field).push_back('\0');
  }
  return text;
}

void decode(std::string_view text, std::vector<Finding>& findings) {
  const auto fields = split(text, '\0');
  for (size_t at = 0; at + 4 < fields.size(); at += 4) {
    findings.push_back({std::string(fields[at + 1]),
                        static_cast<Level>(*leading_number(fields[at])),
                        std::string(fields[at + 2]), std::string(fields[at + 3])});
  }
}

Finding unfinished(const Check& check, const ChildResult& result) {
  const bool hung = result.end == ChildResult::End::timed_out;
  return {hung ? "doctor.check_hung" : "doctor.check_crashed", Level::error,
          fmt::format("the {} check {}, so its findings are incomplete", check.name,
                      describe_failure(result)),
          hung ? in_linux("look for a mount that no longer answers: `df` stops at it") + "\n" +
                     on_windows("if this is WSL, run `wsl --shutdown` and open it again")
               : in_linux("run `ferry doctor --json` again, and if it recurs report its output "
                          "as a bug in Ferry")};
}

Request prepare(const DoctorOptions& options) {
  Request request{.options = options, .machine = Machine(options.root)};
  if (options.torch_program.empty()) {
    request.options.torch_program = installation_folder() / "bin/ferry-torch";
  }
  if (!options.config.empty()) request.config = Config::load(options.config, options.overrides);
  if (!options.against.empty()) request.earlier = read_snapshot(options.against);
  return request;
}

}  // namespace

bool Diagnosis::has_error() const {
  return std::ranges::any_of(findings,
                             [](const Finding& finding) { return finding.level == Level::error; });
}

Diagnosis diagnose(const DoctorOptions& options) {
  const Request request = prepare(options);
  Isolated detection([&](const Isolated::Send& send) {
    const Environment environment = detect_environment(request.machine);
    send(fmt::format("system={}\ncontainer={:d}", name_of(environment.system),
                     environment.container));
  });
  std::deque<Isolated> running;
  for (const Check& check : kChecks) {
    running.emplace_back([&](const Isolated::Send& send) {
      Exam exam(request, [&](const Finding& finding) { send(encode(finding)); });
      check.run(exam);
    });
  }

  const Fields detected(detection.wait(options.timeout_seconds).out);
  Diagnosis diagnosis{.environment = detected.has("system") ? detected.text("system") : "linux",
                      .container = detected.number("container") == 1};
  for (size_t at = 0; at < kChecks.size(); ++at) {
    const ChildResult result = running[at].wait(kChecks[at].timeouts * options.timeout_seconds);
    decode(result.out, diagnosis.findings);
    if (!result.ok()) diagnosis.findings.push_back(unfinished(kChecks[at], result));
  }
  return diagnosis;
}

}  // namespace ferry::doctor
