#pragma once

#include <cstdint>
#include <string>

// Files and folders that are being written are called .plumb-PID-N.partial. Their run removes or
// renames them; if it is killed, the next one that writes beside them does. For use inside
// platform/ only.
namespace plumb {

std::string partial_path(const std::string& folder, uint64_t process);  // Another on every call.

void clear_abandoned_partials(const std::string& folder);
// Not if the last call was for this folder too: a cache may write thousands of files in a row.
void clear_abandoned_partials_once(const std::string& folder);

// Implemented per system. Skips what a running process is still writing.
void remove_if_abandoned(const std::string& path, uint32_t process);

}  // namespace plumb
