#include <ferry/net/hub.h>

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/net/download.h>
#include <ferry/platform/file_lock.h>
#include <ferry/platform/machine.h>
#include <ferry/platform/windows_path.h>

namespace ferry::detail {
namespace {
namespace fs = std::filesystem;

constexpr int kMostRedirects = 5;
constexpr size_t kSha256Digits = 64;
constexpr const char* kNetworkHint =
    "check the network and any https_proxy; HF_ENDPOINT names a mirror, and model.weights also "
    "takes a file";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return std::string(trim(value == nullptr ? "" : value));
}

fs::path path_in(const char* name, const fs::path& otherwise) {
  return variable(name).empty() ? otherwise : user_path(variable(name));
}

fs::path hub_home() {
  return path_in("HF_HOME", path_in("XDG_CACHE_HOME", user_path("~/.cache")) / "huggingface");
}

std::string text_in(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) ? std::string(trim(read_file(file, 4096))) : "";
}

std::vector<std::string> authorization() {
  std::string token = variable("HF_TOKEN");
  if (token.empty()) token = text_in(path_in("HF_TOKEN_PATH", hub_home() / "token"));
  if (token.empty()) return {};
  return {"Authorization: Bearer " + token.substr(0, token.find_first_of("\r\n"))};
}

// As the hub allows them. Whatever passes is also safe as a file's name and in an address.
bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text[0] != '.' && text[0] != '-' &&
         std::ranges::all_of(text, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
         });
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw InputError(fmt::format("cannot create {}: {}", folder.string(), error.message()),
                     "set HF_HUB_CACHE to a folder that you can write to");
  }
}

// A large file's blob is named after its SHA-256. Other files cannot be checked.
bool is_damaged(const fs::path& file) {
  const std::string name = Machine().resolve(file).filename();
  return name.size() == kSha256Digits && name.find_first_not_of("0123456789abcdef") == name.npos &&
         !has_checksum(file, name);
}

bool is_denied(const HttpResponse& response) {
  return response.status == 401 || response.status == 403;
}

struct RemoteFile {
  std::string name;
  std::string url;
  std::string commit;
  std::string etag;
  // The hub answered a request with these.
  std::vector<std::string> headers;
};

class Repository {
 public:
  explicit Repository(const std::string& id)
      : name_(id.substr(0, id.find('@'))),
        revision_(name_ == id ? "main" : id.substr(name_.size() + 1)),
        endpoint_(variable("HF_ENDPOINT")),
        folder_(path_in("HF_HUB_CACHE", path_in("HUGGINGFACE_HUB_CACHE", hub_home() / "hub")) /
                ("models--" + std::string(name_).replace(name_.find('/'), 1, "--"))) {
    if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
    while (endpoint_.ends_with('/')) endpoint_.pop_back();
  }

  const fs::path& folder() const { return folder_; }

  std::optional<fs::path> find_cached() const {
    const std::string commit = text_in(folder_ / "refs" / revision_);
    for (const char* name : kWeightFiles) {
      fs::path file = folder_ / "snapshots" / (is_name(commit) ? commit : revision_) / name;
      if (std::error_code ignored; fs::is_regular_file(file, ignored)) return file;
    }
    return std::nullopt;
  }

  RemoteFile find_remote() const {
    std::vector<std::string> headers = authorization();
    for (const char* name : kWeightFiles) {
      RemoteFile file{name, address_of(name)};
      HttpResponse response = ask_about(file.url, headers);
      // The hub turns down an expired token even for a public model.
      if (is_denied(response) && !headers.empty()) {
        headers.clear();
        response = ask_about(file.url, headers);
        if (!is_denied(response)) {
          log::warn(
              fmt::format("{} turned down your token, so Ferry goes on without it; renew "
                          "HF_TOKEN, or run `hf auth login`",
                          endpoint_));
        }
      }
      if (response.status == 404) continue;
      if (is_denied(response)) {
        throw InputError(fmt::format("{} has no model {} that you may read", endpoint_, name_),
                         "check the spelling; for a private or gated model, accept its terms and "
                         "set HF_TOKEN to a token that has not expired");
      }
      if (response.is_busy()) {
        throw Error(
            fmt::format("{} is busy (status {})", file.url, response.status),
            "try again later; HF_ENDPOINT names a mirror, and model.weights also takes a file");
      }
      file.headers = std::move(headers);
      read_tags(file, response);
      return file;
    }
    throw InputError(fmt::format("{} has no model {}@{} with a {} or a {}", endpoint_, name_,
                                 revision_, kWeightFiles[0], kWeightFiles[1]),
                     "check the spelling, or download the weights and name their file");
  }

  fs::path fetch(const RemoteFile& remote) const {
    const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
    const fs::path blob = folder_ / "blobs" / remote.etag;
    fs::path file = folder_ / "snapshots" / remote.commit / remote.name;
    for (const fs::path& folder :
         {locks, blob.parent_path(), file.parent_path(), folder_ / "refs"}) {
      make_folder(folder);
    }
    FileLock lock(locks / (remote.etag + ".lock"));
    lock.lock();
    std::error_code error;
    if (!fs::exists(file, error) || is_damaged(file)) {
      if (!fs::exists(blob, error) || is_damaged(blob)) {
        if (std::ranges::count(kWeightFiles, remote.name) > 0) {
          log::info(fmt::format("weights    downloading {} into {}", name_, folder_.string()));
        }
        // A large file's tag is its SHA-256.
        download({.url = remote.url,
                  .headers = remote.headers,
                  .checksum = remote.etag.size() == kSha256Digits ? remote.etag : "",
                  .hint = kNetworkHint},
                 blob);
      }
      fs::remove(file, error);
      fs::create_symlink(fs::path("../../blobs") / remote.etag, file, error);
      // As the hub's own client does on a drive without symlinks.
      if (error) rename_with_retries(blob, file);
    }
    if (revision_ != remote.commit) write_atomically(folder_ / "refs" / revision_, remote.commit);
    return file;
  }

  // Fetches the files that describe the weights of a snapshot. As the hub's own client does, it
  // notes those that the model lacks, so that nobody asks again.
  void fetch_description(const fs::path& snapshot, std::span<const char* const> names,
                         std::vector<std::string> headers) const {
    const std::string commit = snapshot.filename();
    const fs::path absent = folder_ / ".no_exist" / commit;
    for (const char* name : names) {
      std::error_code ignored;
      if (fs::exists(snapshot / name, ignored) || fs::exists(absent / name, ignored)) continue;
      RemoteFile file{name, address_of(name)};
      HttpResponse response = ask_about(file.url, headers);
      if (is_denied(response) && !headers.empty()) response = ask_about(file.url, headers = {});
      if (response.status == 404) {
        make_folder(absent);
        write_atomically(absent / name, "");
        continue;
      }
      file.headers = headers;
      read_tags(file, response);
      file.commit = commit;
      fetch(file);
    }
  }

 private:
  std::string address_of(const char* name) const {
    return fmt::format("{}/{}/resolve/{}/{}", endpoint_, name_, revision_, name);
  }

  static void read_tags(RemoteFile& file, HttpResponse& response) {
    file.commit = response.headers["x-repo-commit"];
    file.etag =
        response.headers[response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"];
    if (file.etag.starts_with("W/")) file.etag.erase(0, 2);
    std::erase(file.etag, '"');
    if (response.status >= 400 || !is_name(file.commit) || !is_name(file.etag)) {
      throw Error(
          fmt::format("{} does not answer as the hub does (status {})", file.url, response.status),
          kNetworkHint);
    }
  }

  // Follows the hub's own redirects, as for a renamed model, but not the one to its storage.
  HttpResponse ask_about(std::string url, const std::vector<std::string>& headers) const {
    const std::string origin = endpoint_.substr(0, endpoint_.find('/', endpoint_.find("//") + 2));
    for (int redirects = 0;; ++redirects) {
      HttpResponse response = head(url, headers);
      if (response.status == 0) {
        throw Error(fmt::format("cannot fetch {} from {}: {}", name_, endpoint_, response.problem),
                    kNetworkHint);
      }
      const std::string& location = response.headers["location"];
      const bool stays = location.starts_with('/') && !location.starts_with("//");
      if (response.status / 100 != 3 || !stays || response.headers.contains("x-linked-etag") ||
          redirects == kMostRedirects) {
        return response;
      }
      url = origin + location;
    }
  }

  std::string name_;
  std::string revision_;
  std::string endpoint_;
  fs::path folder_;
};

}  // namespace

bool is_hub_id(std::string_view text) {
  const std::vector<std::string_view> versioned = split(text, '@');
  const std::vector<std::string_view> names = split(versioned[0], '/');
  return versioned.size() <= 2 && (versioned.size() == 1 || is_name(versioned[1])) &&
         names.size() == 2 && is_name(names[0]) && is_name(names[1]) &&
         !is_one_of(ascii_lower(fs::path(names[1]).extension().string()),
                    {".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar", ".onnx"});
}

fs::path fetch_from_hub(const std::string& id, std::span<const char* const> needs) {
  const Repository repository(id);
  const bool is_offline =
      is_one_of(ascii_lower(variable("HF_HUB_OFFLINE")), {"1", "true", "yes", "on"});
  // Weights are of use without a description.
  const auto described = [&](fs::path file, std::span<const char* const> names,
                             const std::vector<std::string>& headers) {
    try {
      repository.fetch_description(file.parent_path(), names, headers);
    } catch (const Error& failure) {
      log::warn(fmt::format("the description of {} is incomplete: {}", id, failure.what()));
    }
    return file;
  };
  const std::optional<fs::path> cached = repository.find_cached();
  if (cached && !is_damaged(*cached)) {
    return !needs.empty() && !is_offline ? described(*cached, needs, authorization()) : *cached;
  }
  const std::string problem =
      cached ? cached->string() + " is damaged"
             : fmt::format("{} is not in {}", id, repository.folder().parent_path().string());
  if (is_offline) {
    throw InputError(problem + ", and HF_HUB_OFFLINE forbids a download",
                     "unset HF_HUB_OFFLINE, or copy the model into that cache");
  }
  if (cached) log::warn(problem + ", and is downloaded again");
  const RemoteFile remote = repository.find_remote();
  return described(repository.fetch(remote), needs.empty() ? kDescriptionFiles : needs,
                   remote.headers);
}

}  // namespace ferry::detail
