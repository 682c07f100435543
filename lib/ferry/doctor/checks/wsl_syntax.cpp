#include <ferry/doctor/checks/wsl_syntax.h>

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ferry/base/text.h>

namespace ferry::doctor {
namespace {

// A file that is not a settings file at all would otherwise fill the screen.
constexpr int kMostComplaints = 12;

class SyntaxCheck {
 public:
  SyntaxCheck(const Exam& exam, WslFileKind kind, const std::string& name)
      : exam_(exam), kind_(kind), name_(name) {}

  void run(const WslFile& file) {
    for (const MalformedLine& line : file.malformed) {
      complain(Level::warning, "malformed", line.line,
               fmt::format("`{}` is malformed, so WSL {}", line.text.substr(0, 80),
                           is_windows_file() ? "skips it" : "reads nothing from there on"),
               edit(line.remedy));
    }
    for (const WslSetting& setting : file.settings) check(setting);
    if (complaints_ == 0) exam_.ok(id("syntax"), name_ + " is well formed");
  }

 private:
  bool is_windows_file() const { return kind_ == WslFileKind::wslconfig; }

  std::string id(const char* problem) const {
    return fmt::format("{}.{}", is_windows_file() ? "wslconfig" : "wsl_conf", problem);
  }

  std::string edit(const std::string& change) const {
    const std::string step = fmt::format("in {}, {}", name_, change);
    return is_windows_file() ? on_windows(step) : in_linux(step);
  }

  void complain(Level level, const char* problem, int line, const std::string& seen,
                const std::string& fix) {
    if (++complaints_ > kMostComplaints) return;
    exam_.report(level, id(problem), fmt::format("{}:{}: {}", name_, line, seen),
                 fix + then_restart_wsl());
  }

  void check(const WslSetting& setting) {
    const WslKey* elsewhere = nullptr;
    for (const WslKey& key : known_wsl_keys()) {
      if (!setting.is(setting.section, key.name)) continue;
      if (key.file == kind_ && setting.is(key.section, key.name)) return check_value(setting, key);
      const bool closer = elsewhere == nullptr || (elsewhere->file != kind_ && key.file == kind_) ||
                          setting.is(key.section, key.name);
      if (closer) elsewhere = &key;
    }
    elsewhere != nullptr ? report_misplaced(setting, *elsewhere) : report_unknown(setting);
  }

  void report_misplaced(const WslSetting& setting, const WslKey& key) {
    if (key.file == kind_) {
      return complain(Level::warning, "wrong_section", setting.line,
                      fmt::format("WSL ignores `{}` {}", setting.name,
                                  setting.section.empty() ? "outside any section"
                                                          : "under [" + setting.section + "]"),
                      edit(fmt::format("move it under [{}]", key.section)));
    }
    const std::string value = key.type == WslValueType::size
                                  ? respell_wsl_size(setting.value).value_or(setting.value)
                                  : setting.value;
    const std::string step =
        fmt::format("put `{}={}` under [{}] in {}", key.name, value, key.section,
                    is_windows_file() ? "/etc/wsl.conf" : R"(%UserProfile%\.wslconfig)");
    complain(Level::warning, "wrong_file", setting.line,
             fmt::format("WSL ignores `{}` in this file; it belongs in {}", setting.name,
                         is_windows_file() ? "/etc/wsl.conf" : ".wslconfig"),
             (is_windows_file() ? in_linux(step) : on_windows(step)) + "\n" + edit("remove it"));
  }

  // Only a note, since each release of WSL adds keys.
  void report_unknown(const WslSetting& setting) {
    std::vector<std::string> names;
    for (const WslKey& key : known_wsl_keys()) {
      if (key.file == kind_) names.push_back(key.name);
    }
    const std::string nearest = nearest_name(setting.name, names);
    complain(Level::note, "unknown_key", setting.line,
             fmt::format("`{}` is no key that Ferry knows", setting.name),
             edit(nearest.empty() ? "check its spelling, unless it is from a newer WSL"
                                  : fmt::format("write `{}`, if that was meant", nearest)));
  }

  void check_value(const WslSetting& setting, const WslKey& key) {
    const std::string typed = fmt::format("`{}={}`", setting.name, setting.value);
    if (!seen_.insert(&key).second) {
      return complain(Level::warning, "repeated", setting.line,
                      fmt::format("WSL ignores {}: of a repeated key it takes the first", typed),
                      edit(fmt::format("keep one `{}` line", key.name)));
    }
    const auto reject = [&](const char* why, const std::string& value) {
      complain(Level::warning, "bad_value", setting.line, fmt::format("{} {}", typed, why),
               edit(fmt::format("write `{}={}`", key.name, value)));
    };
    const bool digits = setting.value.find_first_not_of("-0123456789") == std::string::npos;
    const auto number = leading_number(setting.value);
    const auto size = parse_wsl_size(setting.value);
    const std::string meant = respell_wsl_size(setting.value).value_or("8GB");
    if (key.type == WslValueType::size && !size) {
      reject("is rejected and the default stays: a size is a whole number and an upper-case unit",
             meant);
    } else if (key.type == WslValueType::size && digits && *size > 0 && *size < kMib) {
      reject("has no unit, so it means bytes", *size < 256 ? meant : setting.value + "MB");
    } else if (key.type == WslValueType::boolean && !parse_wsl_boolean(setting.value)) {
      reject("is rejected: only true and false are taken", "true` or `false");
    } else if (key.type == WslValueType::integer && !(digits && number)) {
      reject("is rejected: only a whole number is taken",
             number ? std::to_string(*number) : "NUMBER");
    }
  }

  const Exam& exam_;
  const WslFileKind kind_;
  const std::string& name_;
  std::set<const WslKey*> seen_;
  int complaints_ = 0;
};

}  // namespace

WslFile check_wsl_syntax(const Exam& exam, WslFileKind kind, std::string_view bytes,
                         const std::string& name) {
  WslFile file = parse_wsl_file(bytes, kind);
  SyntaxCheck(exam, kind, name).run(file);
  return file;
}

}  // namespace ferry::doctor
