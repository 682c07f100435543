// A process-wide request to stop, which long work polls.
#pragma once

namespace ferry {

/// Turns SIGINT, SIGTERM and SIGHUP into a stop request; a second SIGINT exits at once.
/// The library never calls this itself.
void stop_on_signals();

/// Safe in a signal handler. 0 withdraws the request.
void request_stop(int signal);

/// The signal that asked for a stop, or 0.
int stop_signal();

/// Throws Stopped once a stop was requested.
void throw_if_stopped();

}  // namespace ferry
