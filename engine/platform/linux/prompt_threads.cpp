#include "platform/prompt_threads.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace plumb {
namespace {

// The first form of the kernel's sched_attr, which glibc 2.36 does not declare.
struct SchedulingAttributes {
  uint32_t size = sizeof(SchedulingAttributes);
  uint32_t policy = 0;
  uint64_t flags = 0;
  int32_t nice = 0;
  uint32_t priority = 0;
  uint64_t runtime = 0;
  uint64_t deadline = 0;
  uint64_t period = 0;
};

// 0 is the default.
void set_turn_length(uint64_t nanoseconds) {
  SchedulingAttributes own;
  if (::syscall(SYS_sched_getattr, 0, &own, sizeof(own), 0) != 0 || own.policy != SCHED_OTHER)
    return;
  own.runtime = nanoseconds;
  ::syscall(SYS_sched_setattr, 0, &own, 0);
}

}  // namespace

PromptThreads::PromptThreads() { set_turn_length(100'000); }
PromptThreads::~PromptThreads() { set_turn_length(0); }

}  // namespace plumb
