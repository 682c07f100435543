#include <ferry/data/detail/http.h>

#include <ferry/base/error.h>

namespace ferry::detail {

HttpResponse send(const HttpRequest& request) {
  throw Error("cannot download " + request.url + ": Ferry was built without libcurl",
              "download it yourself, or install libcurl4-openssl-dev and build again");
}

}  // namespace ferry::detail
