#pragma once

#include <cstddef>
#include <memory>

#include "base/result.h"
#include "platform/thread_places.h"

namespace plumb {

// Runs the tasks of one job at a time. The caller works too, as thread 0, and is never bound.
class ThreadPool {
 public:
  static Result<std::unique_ptr<ThreadPool>> create(size_t threads);
  static Result<std::unique_ptr<ThreadPool>> create(ThreadPlaces places);
  ~ThreadPool();

  size_t threads() const { return places_.cpus.size(); }
  const ThreadPlaces& places() const { return places_; }

  // Calls `work(task, thread)` for every task below `tasks`, and returns when all are done. Each
  // thread walks a range of its own, so that it streams memory, and then helps with the others,
  // first on its own NUMA node. `work` must not throw.
  template <class Work>
  void run(size_t tasks, const Work& work) {
    run_erased(tasks, &work, [](const void* erased, size_t task, size_t thread) {
      (*static_cast<const Work*>(erased))(task, thread);
    });
  }

  // The same for work that returns a Status and may allocate. Tasks after a failure are skipped.
  template <class Work>
  Status try_run(size_t tasks, const Work& work) {
    return try_run_erased(tasks, &work, [](const void* erased, size_t task, size_t thread) {
      return Status((*static_cast<const Work*>(erased))(task, thread));
    });
  }

 private:
  template <class Return>
  using Call = Return (*)(const void* work, size_t task, size_t thread);
  class Threads;

  explicit ThreadPool(ThreadPlaces places);
  void run_erased(size_t tasks, const void* work, Call<void> call);
  Status try_run_erased(size_t tasks, const void* work, Call<Status> call);

  ThreadPlaces places_;
  std::unique_ptr<Threads> threads_;
};

}  // namespace plumb
