// The little TCP that ranks need beside c10d's.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include <ferry/base/files.h>

namespace ferry::detail {

using Socket = FileDescriptor;

// By its spelling: a host's own name may resolve to loopback there, and to the host elsewhere.
bool is_loopback(std::string_view host);

// Port 0 is any that is free. One that is taken is an InputError.
Socket listen_on(int port, bool loopback_only);

// Both give no socket if nobody came or answered in time. A connection breaks half a minute after
// the other host has stopped answering, however busy the process there is.
Socket accept_on(const Socket& listener, std::chrono::milliseconds patience);
Socket connect_to(const std::string& host, int port, std::string& why_not);

// Of this end.
std::string address_of(const Socket& socket);
int port_of(const Socket& socket);

bool is_readable(const Socket& socket, std::chrono::milliseconds patience);
// A failure to send shows when receiving, which then gives nothing.
void send_message(const Socket& socket, std::string_view message);
std::optional<std::string> receive_message(const Socket& socket);

}  // namespace ferry::detail
