#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::detail {

struct HttpRequest {
  std::string url;
  // "Name: value". An Authorization header does not follow a redirect to another host.
  std::vector<std::string> headers;
  uint64_t first_byte = 0;
  // Takes the body piece by piece, and returns false to end the transfer; it must not throw.
  // Without it the request is a HEAD, and follows no redirect.
  std::function<bool(std::string_view)> on_body;
};

struct HttpResponse {
  // 0 where the server was not reached.
  int status = 0;
  // By their names in lower case.
  std::map<std::string, std::string> headers;
  // Why the transfer failed or broke off; empty when it did not. A HEAD that is answered never has.
  std::string problem;
  // Whether the server turned down the request, or its `first_byte`.
  bool refused = false;
};

// Through libcurl, which honours the usual proxy variables. Throws only Stopped, and Error where
// libcurl is missing.
HttpResponse send(const HttpRequest& request);

}  // namespace ferry::detail
