#include "platform/linux/change_watch.h"

#include <fmt/core.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

namespace plumb {
namespace {

// A write through a mapping raises no IN_MODIFY.
constexpr uint32_t write_events = IN_MODIFY | IN_CLOSE_WRITE;

// One inotify instance for the process, since a user may have only 128.
struct Inotify {
  struct Watch {
    uint64_t users = 0;  // A file that is opened twice has one watch.
    uint64_t writes = 0;
  };

  void count_writes() {
    char events[4096];
    for (ssize_t got = 0; (got = ::read(queue, events, sizeof(events))) > 0;) {
      inotify_event event{};
      for (ssize_t at = 0; at < got; at += static_cast<ssize_t>(sizeof(event) + event.len)) {
        std::memcpy(&event, events + at, sizeof(event));
        count(event);
      }
    }
  }

  void count(const inotify_event& event) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) {
      for (auto& [number, watch] : watches) ++watch.writes;
    } else if ((event.mask & write_events) != 0 && watches.contains(event.wd)) {
      ++watches[event.wd].writes;
    }
  }

  std::mutex mutex;
  int queue = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  std::map<int, Watch> watches;
};

// Never destroyed, since a static object of the library's user may hold a file.
Inotify& shared_inotify() {
  static Inotify* const inotify = new Inotify;
  return *inotify;
}

bool same_time(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

}  // namespace

bool has_other_content(const struct stat& before, const struct stat& now) {
  return now.st_size != before.st_size || !same_time(now.st_mtim, before.st_mtim);
}

ChangeWatch::ChangeWatch(int file, const struct stat& opened) : opened_(opened) {
  Inotify& inotify = shared_inotify();
  const std::string path = fmt::format("/proc/self/fd/{}", file);
  const std::lock_guard lock(inotify.mutex);
  inotify.count_writes();
  watch_ = ::inotify_add_watch(inotify.queue, path.c_str(), write_events);
  if (watch_ < 0) return;
  Inotify::Watch& watch = inotify.watches[watch_];
  ++watch.users;
  earlier_writes_ = watch.writes;
}

ChangeWatch::~ChangeWatch() {
  if (watch_ < 0) return;
  Inotify& inotify = shared_inotify();
  const std::lock_guard lock(inotify.mutex);
  const auto watch = inotify.watches.find(watch_);
  if (--watch->second.users != 0) return;
  inotify.watches.erase(watch);
  ::inotify_rm_watch(inotify.queue, watch_);
}

bool ChangeWatch::was_written(const struct stat& now) const {
  if (has_other_content(opened_, now)) return true;
  if (same_time(now.st_ctim, opened_.st_ctim)) return false;
  if (watch_ < 0) {  // Then it was a write unless something else explains it.
    return now.st_nlink == opened_.st_nlink && now.st_mode == opened_.st_mode &&
           now.st_uid == opened_.st_uid && now.st_gid == opened_.st_gid;
  }
  Inotify& inotify = shared_inotify();
  const std::lock_guard lock(inotify.mutex);
  inotify.count_writes();
  return inotify.watches.at(watch_).writes != earlier_writes_;
}

}  // namespace plumb
