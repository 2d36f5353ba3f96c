#include "conformance/scenarios/faults/injection.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace plumb {
namespace {

// These two are set up before any operator new, and guard all the rest.
thread_local bool in_this_thread;
std::atomic<bool> in_all_threads;

Fault fault_in_force;
std::atomic<uint64_t> calls_so_far;
std::atomic<bool> struck;
std::atomic<bool> struck_output;
std::atomic<int> open_file_count;

constexpr size_t stream_capacity = 1 << 16;

std::string& kept_stream(int descriptor) {
  static std::string streams[2];
  return streams[descriptor == STDOUT_FILENO ? 0 : 1];
}

bool is_injecting() { return in_this_thread || in_all_threads; }

}  // namespace

void start_injecting(const Fault& fault) {
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    kept_stream(descriptor).clear();
    kept_stream(descriptor).reserve(stream_capacity);
  }
  calls_so_far = 0;
  struck = false;
  struck_output = false;
  open_file_count = 0;
  fault_in_force = fault;
  in_this_thread = true;
  in_all_threads = fault.other_threads;
}

CallTrace stop_injecting() {
  in_this_thread = false;
  in_all_threads = false;
  return {calls_so_far,
          struck,
          struck_output,
          open_file_count,
          kept_stream(STDOUT_FILENO),
          kept_stream(STDERR_FILENO)};
}

const Harm* harm_to(Call call) {
  if (!is_injecting() || fault_in_force.call != call) return nullptr;
  const Fault& fault = fault_in_force;
  const uint64_t number = calls_so_far++;
  if (number < fault.at || (number > fault.at && !fault.lasting)) return nullptr;
  // A call that is interrupted every time could never end.
  if (fault.harm == Harm::interruption && (number - fault.at) % 2 != 0) return nullptr;
  struck = true;
  if (fault.harm != Harm::cut_file) return &fault.harm;
  if (::truncate(fault.cut_path.c_str(), static_cast<off_t>(fault.cut_size)) != 0) std::abort();
  return nullptr;
}

void count_open_files(int change) {
  if (is_injecting()) open_file_count += change;
}

void note_struck_output() { struck_output = true; }

// Within the capacity, so that it allocates nothing.
bool keep_output(int descriptor, std::string_view bytes) {
  const bool is_standard = descriptor == STDOUT_FILENO || descriptor == STDERR_FILENO;
  if (!is_standard || !is_injecting() || !fault_in_force.keeps_output) return false;
  std::string& kept = kept_stream(descriptor);
  kept.append(bytes.substr(0, stream_capacity - kept.size()));
  return true;
}

}  // namespace plumb
