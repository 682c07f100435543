#include <ferry/data/detail/download.h>

#include <curl/curl.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/stopwatch.h>
#include <ferry/base/text.h>
#include <ferry/data/detail/cache_writing.h>
#include <ferry/data/detail/shared_library.h>

// curl.h wraps these in macros that check their arguments.
#undef curl_easy_setopt
#undef curl_easy_getinfo

namespace ferry::detail {
namespace fs = std::filesystem;
namespace {

constexpr int kTries = 4;
constexpr const char* kOfflineHint =
    "check the network and any https_proxy; FERRY_DATA_MIRROR names another server, and data.root "
    "also takes a folder with the files";

struct Libcurl {
  SharedLibrary library{{"libcurl.so.4", "libcurl-gnutls.so.4"}, "downloading", "curl"};
  FERRY_IMPORT(curl_easy_init);
  FERRY_IMPORT(curl_easy_cleanup);
  FERRY_IMPORT(curl_easy_setopt);
  FERRY_IMPORT(curl_easy_perform);
  FERRY_IMPORT(curl_easy_strerror);
};

std::string hex_digest(std::string_view bytes, const char* algorithm) {
  using QuickDigest = int(void* context, const char* name, const char* properties, const void* data,
                          size_t size, unsigned char* digest, size_t* digest_size);
  static QuickDigest* const quick_digest =
      SharedLibrary({"libcrypto.so.3"}, "checking a download", "openssl")
          .find<QuickDigest>("EVP_Q_digest");
  std::array<unsigned char, 64> digest{};
  size_t size = 0;
  if (quick_digest(nullptr, algorithm, nullptr, bytes.data(), bytes.size(), digest.data(), &size) !=
      1) {
    throw Error(fmt::format("OpenSSL does not offer {} here", algorithm), kOfflineHint);
  }
  std::string hex;
  for (size_t at = 0; at < size; ++at) hex += fmt::format("{:02x}", digest[at]);
  return hex;
}

// One request, appending to what earlier ones left.
class Transfer {
 public:
  Transfer(const fs::path& partial, uint64_t most_bytes)
      : partial_(partial),
        out_(open(partial.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)),
        most_bytes_(most_bytes) {
    if (!out_) throw_file_error("write", partial, errno);
    resumed_at_ = size_ = lseek(out_.get(), 0, SEEK_END);
  }

  bool resumed() const { return resumed_at_ > 0; }
  bool advanced() const { return size_ > resumed_at_; }

  // Empty when it worked, and otherwise why not.
  std::string run(const std::string& url) {
    static const Libcurl api;
    const std::unique_ptr<CURL, void (*)(CURL*)> curl(api.curl_easy_init(), api.curl_easy_cleanup);
    if (!curl) return "libcurl cannot start";
    std::array<char, CURL_ERROR_SIZE> reason{};
    const auto set = [&](CURLoption option, auto value) {
      api.curl_easy_setopt(curl.get(), option, value);
    };
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "ferry");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 8L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 20L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 30L);
    set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(resumed_at_));
    set(CURLOPT_ERRORBUFFER, reason.data());
    set(CURLOPT_WRITEFUNCTION, &on_data);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &on_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    const CURLcode code = api.curl_easy_perform(curl.get());
    log::status("");
    throw_if_stopped();
    if (write_error_ != 0) throw_file_error("write", partial_, write_error_);
    refused_ = code == CURLE_RANGE_ERROR || code == CURLE_HTTP_RETURNED_ERROR;
    // Too much is no better than the wrong content, and the checksum will say so.
    if (code == CURLE_OK || size_ > most_bytes_) return {};
    return reason[0] != '\0' ? reason.data() : api.curl_easy_strerror(code);
  }

  // Whether the server answered, with a no.
  bool refused() const { return refused_; }

 private:
  static size_t on_data(char* bytes, size_t /*one*/, size_t count, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    transfer.write_error_ = write_all(transfer.out_.get(), {bytes, count});
    transfer.size_ += count;
    return transfer.write_error_ == 0 && transfer.size_ <= transfer.most_bytes_ ? count : 0;
  }

  static int on_progress(void* self, curl_off_t to_come, curl_off_t, curl_off_t, curl_off_t) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    if (transfer.since_status_.seconds() > 0.25) {
      log::status(fmt::format("downloading {}: {} of {}", transfer.partial_.stem().string(),
                              human_bytes(transfer.size_),
                              human_bytes(transfer.resumed_at_ + to_come)));
      transfer.since_status_.restart();
    }
    return stop_signal();
  }

  fs::path partial_;
  FileDescriptor out_;
  uint64_t most_bytes_;
  uint64_t resumed_at_ = 0;
  uint64_t size_ = 0;
  int write_error_ = 0;
  bool refused_ = false;
  Stopwatch since_status_;
};

}  // namespace

bool has_checksum(const fs::path& file, std::string_view checksum) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) &&
         hex_digest(read_file(file), checksum.size() == 32 ? "MD5" : "SHA256") == checksum;
}

void download(const std::string& url, std::string_view checksum, uint64_t most_bytes,
              const fs::path& file) {
  const fs::path partial = file.string() + ".partial";
  for (int tries = 1;; ++tries) {
    Transfer transfer(partial, most_bytes);
    std::string problem = transfer.run(url);
    if (has_checksum(partial, checksum)) return rename_with_retries(partial, file);
    const bool broke_off = !problem.empty() && !transfer.refused();
    if (problem.empty()) problem = fmt::format("it does not have the checksum {}", checksum);
    if (!broke_off) unlink(partial.c_str());
    const bool worth_another = broke_off ? transfer.advanced() : transfer.resumed();
    if (!worth_another || tries == kTries)
      throw Error(fmt::format("cannot download {}: {}", url, problem), kOfflineHint);
  }
}

}  // namespace ferry::detail
