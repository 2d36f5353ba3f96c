#include "platform/host.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "platform/windows/win32.h"

// After windows.h, which it needs.
#include <psapi.h>

namespace plumb {
namespace {

// Not write_stream(), for which a pipe without a reader ends the program.
void write_log(std::string_view text) {
  const HANDLE error = ::GetStdHandle(STD_ERROR_HANDLE);
  const std::wstring characters = win32::wide(text);
  DWORD written = 0;
  if (!::WriteConsoleW(error, characters.data(), win32::transfer_size(characters.size()), &written,
                       nullptr))
    ::WriteFile(error, text.data(), win32::transfer_size(text.size()), &written, nullptr);
}

}  // namespace

std::string host_identity() { return host_name(); }

std::string host_name() {
  std::array<wchar_t, 256> name{};
  DWORD room = name.size();
  ::GetComputerNameExW(ComputerNameDnsHostname, name.data(), &room);
  return win32::narrow(name.data());
}

std::string affinity_list() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &present);
  std::vector<std::string> ranges;
  while (allowed != 0) {
    const int first = std::countr_zero(allowed);
    const int last = first + std::countr_one(allowed >> first) - 1;
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    allowed &= ~DWORD_PTR{1} << last;
  }
  return fmt::format("{}", fmt::join(ranges, ","));
}

// A console blocks its writers while text in it is selected, and cannot be asked first. So another
// thread writes, and lines are dropped while it is stuck.
void log_if_possible(std::string_view line) {
  constexpr size_t most_waiting_bytes = 64 << 10;
  struct Log {
    std::mutex mutex;
    std::condition_variable changed;
    std::string waiting;
  };
  static Log& log = *new Log;  // Never freed, since the thread is never joined.
  static std::once_flag started;
  std::call_once(started, [] {
    std::thread([] {
      while (true) {
        std::unique_lock lock(log.mutex);
        log.changed.wait(lock, [] { return !log.waiting.empty(); });
        const std::string text = std::exchange(log.waiting, {});
        lock.unlock();
        write_log(text);
      }
    }).detach();
  });
  const std::scoped_lock lock(log.mutex);
  if (log.waiting.size() < most_waiting_bytes) log.waiting.append(line).append("\n");
  log.changed.notify_one();
}

// Windows has no such limit on sockets.
uint64_t raise_descriptor_limit(uint64_t wanted) { return wanted; }

uint64_t resident_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof(counters));
  return counters.WorkingSetSize;
}

double seconds_without_a_core() { return 0; }

void release_freed_memory() { ::HeapCompact(::GetProcessHeap(), 0); }

// The peak stays that of the whole process, which is still an upper bound.
void restart_memory_count() { release_freed_memory(); }

}  // namespace plumb
