#include <ferry/dist/detail/socket.h>

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include <ferry/base/error.h>

namespace ferry::detail {
namespace {

constexpr uint32_t kMostMessageBytes = 1 << 16;
// For a connection, and for the rest of a message that has begun.
constexpr timeval kPatience{.tv_sec = 5};

template <class T>
void set_option(const Socket& socket, int level, int name, const T& value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

void watch_the_other_end(const Socket& socket) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 5);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_RCVTIMEO, kPatience);
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, kPatience);
}

template <class Address>
bool bind_and_listen(const Socket& socket, const Address& address) {
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  return bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
         listen(socket.get(), SOMAXCONN) == 0;
}

std::string name_of_end(const Socket& socket, bool port) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> service{};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (getsockname(socket.get(), generic, &size) != 0 ||
      getnameinfo(generic, size, host.data(), host.size(), service.data(), service.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw Error("cannot tell the address of a socket");
  }
  return port ? service.data() : host.data();
}

bool receive_exactly(const Socket& socket, void* into, size_t count) {
  for (size_t done = 0; done < count;) {
    const ssize_t got = recv(socket.get(), static_cast<char*>(into) + done, count - done, 0);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

}  // namespace

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

Socket listen_on(int port, bool loopback_only) {
  const uint16_t number = htons(port);
  if (!loopback_only) {
    Socket both(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
    set_option(both, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind_and_listen(both, sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = number})) {
      return both;
    }
  }
  Socket plain(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const in_addr where{htonl(loopback_only ? INADDR_LOOPBACK : INADDR_ANY)};
  if (bind_and_listen(plain, sockaddr_in{AF_INET, number, where})) return plain;
  const std::string reason = std::strerror(errno);
  if (port == 0) throw Error("cannot listen for the other ranks: " + reason);
  throw InputError("cannot listen on port " + std::to_string(port) + ": " + reason,
                   "set MASTER_PORT to a free port, the same for all ranks");
}

Socket accept_on(const Socket& listener, std::chrono::milliseconds patience) {
  if (!is_readable(listener, patience)) return Socket();
  Socket accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (accepted) watch_the_other_end(accepted);
  return accepted;
}

Socket connect_to(const std::string& host, int port, std::string& why_not) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first)) {
    why_not = gai_strerror(error);
    return Socket();
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
    Socket attempt(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (attempt) watch_the_other_end(attempt);
    if (attempt && connect(attempt.get(), address->ai_addr, address->ai_addrlen) == 0) {
      return attempt;
    }
    why_not = std::strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
  }
  return Socket();
}

std::string address_of(const Socket& socket) {
  // How a socket of both families spells an IPv4 address.
  constexpr std::string_view kMapped = "::ffff:";
  const std::string address = name_of_end(socket, false);
  return address.starts_with(kMapped) ? address.substr(kMapped.size()) : address;
}

int port_of(const Socket& socket) { return std::stoi(name_of_end(socket, true)); }

bool is_readable(const Socket& socket, std::chrono::milliseconds patience) {
  pollfd entry{.fd = socket.get(), .events = POLLIN};
  return poll(&entry, 1, static_cast<int>(patience.count())) > 0;
}

void send_message(const Socket& socket, std::string_view message) {
  const auto size = static_cast<uint32_t>(message.size());
  std::string framed(reinterpret_cast<const char*>(&size), sizeof size);
  framed += message;
  for (std::string_view left = framed; !left.empty();) {
    const ssize_t sent = send(socket.get(), left.data(), left.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent <= 0) return;
    left.remove_prefix(sent);
  }
}

std::optional<std::string> receive_message(const Socket& socket) {
  uint32_t size = 0;
  if (!receive_exactly(socket, &size, sizeof size) || size > kMostMessageBytes) return std::nullopt;
  std::string message(size, '\0');
  if (!receive_exactly(socket, message.data(), size)) return std::nullopt;
  return message;
}

}  // namespace ferry::detail
