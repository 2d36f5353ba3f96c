#pragma once

namespace plumb {

// Threads that this thread starts while the object lives ask the scheduler for short turns, which
// lets them take a core from a computing thread as soon as they wake. That needs no privilege, and
// does nothing before Linux 6.12.
class PromptThreads {
 public:
  PromptThreads();
  PromptThreads(const PromptThreads&) = delete;
  PromptThreads& operator=(const PromptThreads&) = delete;
  ~PromptThreads();
};

}  // namespace plumb
