#pragma once

#include <cstdint>
#include <string>

// What the nodes of a cluster tell each other about themselves.
namespace plumb {

// Equal for processes that share cores and memory.
std::string host_identity();
std::string host_name();

uint64_t resident_memory();

void release_freed_memory();

// Does that, and makes peak_memory() start again from here.
void restart_memory_count();

}  // namespace plumb
