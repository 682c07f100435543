#include <ferry/platform/windows_path.h>

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/platform/environment.h>

namespace ferry {
namespace fs = std::filesystem;
namespace {

bool starts_with_drive(std::string_view path) {
  return path.size() >= 2 && std::isalpha(path[0] & 0xFF) != 0 && path[1] == ':';
}

std::string_view unquote(std::string_view text) {
  static constexpr std::pair<std::string_view, std::string_view> kQuotes[] = {
      {"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};
  // Explorer's Properties dialog puts this invisible mark before a copied path.
  constexpr std::string_view kDirectionMark = "\xE2\x80\xAA";
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text = trim(text);
    if (text.starts_with(kDirectionMark)) text.remove_prefix(kDirectionMark.size());
    for (const auto& [open, close] : kQuotes) {
      if (text.size() < open.size() + close.size()) continue;
      if (!text.starts_with(open) || !text.ends_with(close)) continue;
      text = text.substr(open.size(), text.size() - open.size() - close.size());
    }
  }
  return text;
}

// With single forward slashes, but for the two that open a share's name.
std::string normalise(std::string_view windows) {
  std::string path;
  for (const char letter : windows) {
    const bool slash = letter == '\\' || letter == '/';
    if (!slash || path.size() < 2 || path.back() != '/') path += slash ? '/' : letter;
  }
  if (path.starts_with("//?/UNC/")) return "/" + path.substr(7);
  return path.starts_with("//?/") ? path.substr(4) : path;
}

// A drive that reaches its usual place some other way: bound into a container, or as NTFS.
std::optional<fs::path> under_mnt(const std::string& path, const Machine& machine) {
  if (!starts_with_drive(path)) return std::nullopt;
  const std::string point = "/mnt/" + ascii_lower(path.substr(0, 1));
  std::error_code error;
  if (fs::is_empty(machine.locate(point), error) || error) return std::nullopt;
  return point + path.substr(2);
}

// The names under `folder` that spell `letters` when run together, with backslashes between.
std::optional<std::string> respell(const fs::path& folder, std::string_view letters) {
  if (letters.empty()) return "";
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!letters.starts_with(ascii_lower(name))) continue;
    if (const auto rest = respell(entry->path(), letters.substr(name.size()))) {
      return "\\" + name + *rest;
    }
  }
  return std::nullopt;
}

[[noreturn]] void throw_eaten_backslashes(const std::string& path, const MountTable& mounts) {
  const std::string drive = path.substr(0, 2);
  std::optional<std::string> names;
  if (const auto top = from_windows_path(drive, mounts)) {
    names = respell(mounts.machine().locate(*top), ascii_lower(path.substr(2)));
  }
  std::string meant = drive + names.value_or("\\data\\cats");
  const std::string quoted = "'" + meant + "'";
  std::ranges::replace(meant, '\\', '/');
  throw InputError(
      fmt::format("`{}` looks like a Windows path whose backslashes the shell removed", path),
      fmt::format("put it in single quotes or use forward slashes{} {} or {}",
                  names ? ":" : ", as in", quoted, meant));
}

[[noreturn]] void throw_not_mounted(std::string_view typed, const std::string& path,
                                    const Machine& machine) {
  const Environment environment = detect_environment(machine);
  const bool drive = starts_with_drive(path);
  const std::vector<std::string_view> parts = split(path, '/');
  const std::string name = drive ? path.substr(0, 2)
                                 : fmt::format("\\\\{}\\{}", parts.size() > 2 ? parts[2] : "",
                                               parts.size() > 3 ? parts[3] : "");
  const std::string point = "/mnt/" + (drive ? ascii_lower(path.substr(0, 1)) : "share");
  std::string hint =
      fmt::format("connect it, then run: sudo mkdir -p {0} && sudo mount -t drvfs {1} {0}", point,
                  shell_quote(name));
  if (environment.container) hint = "bind the folder into the container and give its path there";
  if (!environment.is_wsl()) hint = "this is not WSL: give the folder's Linux path";
  throw InputError(fmt::format("cannot reach {}: Windows {} {} is not mounted", typed,
                               drive ? "drive" : "share", name),
                   hint);
}

// /mnt/e/data is missing because E: was plugged in after WSL started.
void check_drive_under_mnt(const std::string& path, const MountTable& mounts) {
  const bool names_drive =
      path.starts_with("/mnt/") && path.size() >= 6 && (path.size() == 6 || path[6] == '/');
  if (!names_drive || !detect_environment(mounts.machine()).is_wsl()) return;
  if (is_within(mounts.find(path).point, path.substr(0, 6))) return;
  const std::string drive{static_cast<char>(std::toupper(path[5] & 0xFF)), ':'};
  if (starts_with_drive(drive) && !from_windows_path(drive, mounts)) {
    throw_not_mounted(path, drive, mounts.machine());
  }
}

}  // namespace

bool looks_like_windows_path(std::string_view path) {
  if (path.starts_with("\\\\") || path.starts_with("//wsl")) return true;
  return starts_with_drive(path) && (path.size() == 2 || path[2] == '\\' || path[2] == '/');
}

std::optional<fs::path> from_windows_path(std::string_view windows, const MountTable& mounts) {
  const std::string path = normalise(windows);
  const std::string lower = ascii_lower(path);
  if (lower.starts_with("//wsl$/") || lower.starts_with("//wsl.localhost/")) {
    const size_t after_distribution = path.find('/', path.find('/', 2) + 1);
    return after_distribution == path.npos ? "/" : path.substr(after_distribution);
  }
  const Mount* best = nullptr;
  for (const Mount& mount : mounts.all()) {
    if (mount.windows_path.empty()) continue;
    if (!is_within(lower, ascii_lower(normalise(mount.windows_path)))) continue;
    // The whole drive rather than a folder of it that is mounted again elsewhere.
    if (best == nullptr || mount.windows_path.size() < best->windows_path.size()) best = &mount;
  }
  if (best == nullptr) return under_mnt(path, mounts.machine());
  return best->point.string() + path.substr(normalise(best->windows_path).size());
}

std::optional<std::string> to_windows_path(const fs::path& path, const MountTable& mounts) {
  const Mount& mount = mounts.find(path);
  const std::string real = mounts.machine().resolve(path);
  if (mount.windows_path.empty() || !is_within(real, mount.point)) return std::nullopt;
  const size_t point_length = mount.point.native().find_last_not_of('/') + 1;
  std::string windows = mount.windows_path + real.substr(point_length);
  std::ranges::replace(windows, '/', '\\');
  return windows.ends_with(':') ? windows + '\\' : windows;
}

fs::path user_path(std::string_view typed, const MountTable& mounts) {
  const Machine& machine = mounts.machine();
  std::string path(unquote(typed));
  for (const std::string_view literal : {typed, std::string_view(path)}) {
    if (!literal.empty() && machine.exists(literal)) return literal;
  }
  if (path == "~" || path.starts_with("~/")) {
    return machine.variable("HOME").value_or("~") + path.substr(1);
  }
  if (starts_with_drive(path) && path.find_first_of("\a\b\t\n\v\f\r\x1B") != path.npos) {
    throw InputError(
        fmt::format("a path on {} holds a control character where a backslash was meant",
                    path.substr(0, 2)),
        "double quotes in YAML turn \\t and \\n into those: use single quotes or forward slashes");
  }
  // The shell leaves one of the two backslashes that open a share's name, and none of the rest.
  if (path.starts_with('\\') && path.find('\\', 1) == path.npos) {
    throw InputError(
        fmt::format("`{}` looks like a Windows path whose backslashes the shell removed", path),
        R"(put it in single quotes, as in '\\nas\data\cats')");
  }
  if (looks_like_windows_path(path)) {
    if (const auto translated = from_windows_path(path, mounts)) return *translated;
    throw_not_mounted(path, normalise(path), machine);
  }
  if (starts_with_drive(path)) throw_eaten_backslashes(path, mounts);
  std::string with_slashes = path;
  std::ranges::replace(with_slashes, '\\', '/');
  if (machine.exists(with_slashes)) return with_slashes;
  check_drive_under_mnt(path, mounts);
  return path;
}

}  // namespace ferry
