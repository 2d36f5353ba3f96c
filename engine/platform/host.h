#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// This process as a node of a cluster.
namespace plumb {

// Equal for processes that share cores and memory.
std::string host_identity();
std::string host_name();
std::string affinity_list();  // Such as "0-3".

// To standard error, unless that would block or fail: a log must neither stall nor end a worker.
void log_if_possible(std::string_view line);

// Raises the limit on open files towards `wanted` if it is lower, and returns the limit.
uint64_t raise_descriptor_limit(uint64_t wanted);

uint64_t resident_memory();

// How long this thread has so far been ready to run, but without a core; 0 if unknown.
double seconds_without_a_core();

void release_freed_memory();

// The same, and also resets peak_memory().
void restart_memory_count();

}  // namespace plumb
