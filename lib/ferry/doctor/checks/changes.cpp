// `--against`: this machine now, beside a run's environment.json.
#include <fmt/core.h>

#include <cmath>
#include <set>

#include <ferry/base/text.h>
#include <ferry/doctor/checks/gpu.h>
#include <ferry/doctor/detail/snapshot.h>

namespace ferry::doctor {
namespace {

constexpr std::string_view kVariables = "variables.";

bool is_same(const std::string& name, const Fields& then, const Fields& now) {
  if (then.has(name) != now.has(name)) return false;
  if (!name.ends_with("_bytes")) return then.text(name) == now.text(name);
  // What the kernel keeps for itself varies from boot to boot.
  const auto before = static_cast<double>(then.number(name).value_or(0));
  return std::abs(now.number(name).value_or(0) - before) <= 0.02 * before;
}

std::string shown(const std::string& name, const Fields& facts) {
  if (!facts.has(name)) return name.starts_with(kVariables) ? "unset" : "absent";
  if (name.ends_with("_bytes")) return human_bytes(facts.number(name).value_or(0));
  return "`" + facts.text(name) + "`";
}

// Under another of these, a run no longer repeats bit for bit.
bool changes_results(const std::string& name) {
  static const std::set<std::string> names{"libtorch", "cuda_runtime", "cudnn", "card",
                                           "ferry_version"};
  return names.contains(name);
}

}  // namespace

void check_changes(const Exam& exam, const Fields& driver, const Fields& torch) {
  const Fields& then = *exam.request.earlier;
  std::optional<int> device;
  if (const std::string used = then.text("device"); used.starts_with("cuda")) {
    device = static_cast<int>(leading_number(split(used, ':').back()).value_or(0));
  }
  const Fields now = take_snapshot(exam.machine, driver, torch, device);

  // Only what both record can have changed: a CPU run never asked the driver, and another release
  // of Ferry may record more.
  std::set<std::string> names;
  for (const auto& [name, value] : then.values()) {
    const bool can_vanish =
        changes_results(name) || name == "driver" || name.starts_with(kVariables);
    if (can_vanish || now.has(name)) names.insert(name);
  }
  for (const auto& [name, value] : now.values()) {
    if (name.starts_with(kVariables)) names.insert(name);
  }
  std::erase_if(names, [&](const std::string& name) { return is_same(name, then, now); });

  const std::string run = exam.request.options.against;
  if (names.empty()) return exam.ok("changed.nothing", "nothing has changed since " + run);
  for (const std::string& name : names) {
    const bool is_variable = name.starts_with(kVariables);
    const std::string title = is_variable ? name.substr(kVariables.size()) : name;
    std::string fix;
    if (is_variable) {
      fix = in_linux(then.has(name) ? fmt::format("to go back, run `export {}={}`", title,
                                                  shell_quote(then.text(name)))
                                    : fmt::format("to go back, run `unset {}`", title));
    }
    exam.note("changed." + ascii_lower(title),
              fmt::format("{} was {} in {}, and is now {}{}", title, shown(name, then), run,
                          shown(name, now), changes_results(name) ? "; results may differ" : ""),
              fix);
  }
}

}  // namespace ferry::doctor
