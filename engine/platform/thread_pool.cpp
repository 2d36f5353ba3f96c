#include "platform/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "platform/process.h"

namespace plumb {
namespace {

// Jobs follow each other within microseconds, so spin first; but then yield, since threads may
// outnumber cores. Returns false if `ready` has not come true within `timeout`.
template <class Ready>
bool spin_until(const Ready& ready, std::chrono::microseconds timeout) {
  const auto start = std::chrono::steady_clock::now();
  do {
    for (int spin = 0; spin < 128; ++spin) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() - start < timeout);
  return false;
}

constexpr std::chrono::microseconds spin_time{2000};

}  // namespace

class ThreadPool::Threads {
 public:
  explicit Threads(const ThreadPlaces& places) : places_(places), ranges_(places.cpus.size()) {}

  ~Threads() {
    stopping_ = true;
    state_ += next_job;
    wake_sleepers();
    for (std::thread& worker : workers_) worker.join();
  }

  void start() {
    for (size_t thread = 1; thread < threads(); ++thread) {
      workers_.emplace_back([this, thread] {
        if (!places_.cpus[thread].empty()) bind_this_thread(places_.cpus[thread]);
        serve(thread);
      });
    }
  }

  size_t threads() const { return ranges_.size(); }

  void run(size_t tasks, const void* work, Call<void> call) {
    work_ = work;
    call_ = call;
    for (size_t thread = 0; thread < threads(); ++thread) {
      ranges_[thread].next.store(tasks * thread / threads(), std::memory_order_relaxed);
      ranges_[thread].end = tasks * (thread + 1) / threads();
    }
    state_ += next_job + open;
    wake_sleepers();
    take_tasks(0);
    // Closing the job means never waiting for a worker that has not started on it.
    state_ -= open;
    while (!spin_until([this] { return (state_ & joined_mask) == 0; }, spin_time)) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

 private:
  // state_ holds the job's number, whether it may still be joined, and how many workers are in it.
  static constexpr uint64_t joined_mask = 0xFFFF;
  static constexpr uint64_t open = joined_mask + 1;
  static constexpr uint64_t next_job = open * 2;

  struct alignas(128) TaskRange {
    std::atomic<size_t> next;
    size_t end = 0;
  };

  void serve(size_t thread) {
    uint64_t last_job = 0;
    while (!stopping_) {
      const auto has_news = [&] { return state_ / next_job != last_job || stopping_; };
      if (!spin_until(has_news, spin_time)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, has_news);
        --sleepers_;
      }
      // One addition, since many threads that compare and swap at once mostly have to retry.
      const uint64_t state = state_++;
      last_job = state / next_job;
      if ((state & open) != 0) take_tasks(thread);
      --state_;
    }
  }

  void take_tasks(size_t thread) {
    const auto take_from = [&](Range owners) {
      for (size_t i = 0; i < owners.size(); ++i) {
        TaskRange& range = ranges_[owners.begin + (thread - owners.begin + i) % owners.size()];
        while (range.next.load(std::memory_order_relaxed) < range.end) {
          const size_t task = range.next.fetch_add(1, std::memory_order_relaxed);
          if (task < range.end) call_(work_, task, thread);
        }
      }
    };
    for (const ThreadPlaces::Node& node : places_.nodes) {
      if (node.threads.contains(thread)) take_from(node.threads);
    }
    if (places_.nodes.size() > 1) take_from({0, threads()});
  }

  void wake_sleepers() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  const ThreadPlaces& places_;
  std::atomic<uint64_t> state_;
  const void* work_ = nullptr;
  Call<void> call_ = nullptr;
  std::vector<TaskRange> ranges_;
  std::atomic<bool> stopping_;
  std::atomic<size_t> sleepers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(ThreadPlaces places)
    : places_(std::move(places)), threads_(std::make_unique<Threads>(places_)) {}
ThreadPool::~ThreadPool() = default;

Result<std::unique_ptr<ThreadPool>> ThreadPool::create(size_t threads) {
  return create(place_threads(threads, threads > 1 ? core_groups() : std::vector<CoreGroup>()));
}

Result<std::unique_ptr<ThreadPool>> ThreadPool::create(ThreadPlaces places) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(std::move(places)));
  try {
    pool->threads_->start();
  } catch (const std::system_error& error) {
    return failure(Code::insufficient_memory, "the system refused to start more threads",
                   {{"threads", pool->threads()}, {"reason", error.what()}}, "lower --threads");
  }
  return pool;
}

void ThreadPool::run_erased(size_t tasks, const void* work, Call<void> call) {
  if (tasks > 1 && threads() > 1) {
    threads_->run(tasks, work, call);
  } else {
    for (size_t task = 0; task < tasks; ++task) call(work, task, 0);
  }
}

Status ThreadPool::try_run_erased(size_t tasks, const void* work, Call<Status> call) {
  // Made now, since a thread that is out of memory cannot make it.
  const Status out_of_memory = failure(Code::insufficient_memory, "the system ran out of memory");
  std::atomic<bool> failed;
  Status first_failure;
  run(tasks, [&](size_t task, size_t thread) {
    if (failed) return;
    Status status;
    try {
      status = check_interrupt();
      if (status.ok()) status = call(work, task, thread);
    } catch (const std::bad_alloc&) {
      status = out_of_memory;
    }
    if (!status.ok() && !failed.exchange(true)) first_failure = status;
  });
  return first_failure;
}

}  // namespace plumb
