#pragma once

#include <string>
#include <vector>

#include <ferry/base/files.h>

namespace ferry::log {

// Copies the log into an open file, starting with the lines logged since the last file. An empty
// descriptor ends the copying.
void copy_to(FileDescriptor file);

// The next file will not start with the lines logged so far.
void drop_backlog();

// The errno of the first line that could not be written to that file, or 0. Logging never throws,
// because that could end a run before it has saved.
int file_error();

// Returns the first warnings since the last call, each once.
std::vector<std::string> take_warnings();

}  // namespace ferry::log
