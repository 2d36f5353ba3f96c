#include <sched.h>

#include <atomic>
#include <set>
#include <thread>

#include "conformance/test_support/expect.h"
#include "platform/thread_pool.h"

namespace plumb {
namespace {

using Cpus = std::vector<unsigned>;

Cpus allowed_cpus() {
  cpu_set_t allowed;
  EXPECT_EQ(::sched_getaffinity(0, sizeof(allowed), &allowed), 0);
  Cpus cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

Cpus cpus_in_groups() {
  std::multiset<unsigned> cpus;
  for (const CoreGroup& group : core_groups()) {
    EXPECT_TRUE(group.cores >= 1 && group.cores <= group.cpus.size());
    cpus.insert(group.cpus.begin(), group.cpus.end());
  }
  return {cpus.begin(), cpus.end()};
}

TEST(Topology, HasTheCpusThatTheAffinityAllows) {
  const Cpus all = allowed_cpus();
  EXPECT_EQ(cpus_in_groups(), all);
  std::thread([last = Cpus{all.back()}] {
    bind_this_thread(last);
    EXPECT_EQ(allowed_cpus(), last);
    EXPECT_EQ(cpus_in_groups(), last);
  }).join();
}

// Two sockets, each with two caches of two cores.
const std::vector<CoreGroup> two_sockets = {
    {2, {0, 1}, 0}, {2, {2, 3}, 0}, {2, {4, 5}, 3}, {2, {6, 7}, 3}};

TEST(ThreadPlaces, AreSpreadOverAllCachesAndNodes) {
  const ThreadPlaces four = place_threads(4, two_sockets);
  EXPECT_EQ(four.cpus, (std::vector<Cpus>{{0, 1}, {2, 3}, {4, 5}, {6, 7}}));
  ASSERT_EQ(four.nodes.size(), 2U);
  EXPECT_EQ(four.nodes[1].numa_node, 3U);

  const ThreadPlaces seven = place_threads(7, two_sockets);
  EXPECT_EQ(seven.part_of(0, 70), (Range{0, 40}));
  EXPECT_EQ(seven.part_of(1, 70), (Range{40, 70}));
}

TEST(ThreadPlaces, FewOrTooManyThreadsAreLeftToTheSystem) {
  for (const size_t threads : {1, 2, 3, 9}) {
    const ThreadPlaces places = place_threads(threads, two_sockets);
    EXPECT_EQ(places.cpus, std::vector<Cpus>(threads));
    ASSERT_EQ(places.nodes.size(), 1U);
    EXPECT_FALSE(places.nodes[0].numa_node);
  }
  EXPECT_EQ(place_threads(2, std::span(two_sockets).subspan(1, 2)).nodes.size(), 1U);
}

TEST(ThreadPlaces, OneNodesMemoryIsLeftToTheSystem) {
  const ThreadPlaces places = place_threads(4, std::span(two_sockets).last(2));
  EXPECT_EQ(places.cpus, (std::vector<Cpus>{{4, 5}, {4, 5}, {6, 7}, {6, 7}}));
  ASSERT_EQ(places.nodes.size(), 1U);
  EXPECT_FALSE(places.nodes[0].numa_node);
}

TEST(ThreadPool, BindsItsOwnThreadsAndNotTheCaller) {
  const Cpus all = allowed_cpus();
  const Cpus last = {all.back()};
  const auto pool = must(ThreadPool::create(ThreadPlaces{{last, last}, {{{0, 2}}}}));
  std::atomic<size_t> arrived = 0;
  pool->run(2, [&](size_t, size_t thread) {
    EXPECT_EQ(allowed_cpus(), thread == 0 ? all : last);
    for (++arrived; arrived < 2;) std::this_thread::yield();
  });
}

TEST(ThreadPool, RunsEveryTaskOnce) {
  const ThreadPlaces two_nodes{std::vector<std::vector<unsigned>>(5), {{{0, 2}}, {{2, 5}}}};
  for (const ThreadPlaces& places :
       {place_threads(1, {}), place_threads(2, {}), place_threads(5, {}), two_nodes}) {
    const auto pool = must(ThreadPool::create(places));
    const size_t threads = pool->threads();
    for (size_t tasks = 0; tasks < 200; ++tasks) {
      // Long enough for idle workers to fall asleep.
      if (tasks % 64 == 63) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      std::vector<int> runs(tasks);
      std::vector<std::atomic<bool>> busy(threads);
      pool->run(tasks, [&](size_t task, size_t thread) {
        EXPECT_FALSE(busy.at(thread).exchange(true));
        ++runs.at(task);
        busy[thread] = false;
      });
      ASSERT_EQ(runs, std::vector<int>(tasks, 1)) << threads << " threads";
    }
  }
}

TEST(ThreadPool, WakesAllItsThreads) {
  const auto pool = must(ThreadPool::create(3));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<size_t> arrived = 0;
  std::vector<int> tasks_of_thread(3);
  pool->run(3, [&](size_t, size_t thread) {
    ++tasks_of_thread.at(thread);
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(tasks_of_thread, std::vector<int>(3, 1));
}

TEST(ThreadPool, AFailureEndsTheJobButNotThePool) {
  for (const size_t threads : {1, 3}) {
    const auto pool = must(ThreadPool::create(threads));
    std::atomic<size_t> started = 0;
    const auto fail = [&](size_t, size_t) -> Status {
      ++started;
      return failure(Code::read_failed, "planted");
    };
    must_fail(pool->try_run(100, fail), Code::read_failed);
    EXPECT_LE(started, threads);
    must_fail(pool->try_run(100, [](size_t, size_t) -> Status { throw std::bad_alloc(); }),
              Code::insufficient_memory);
    must(pool->try_run(100, [](size_t, size_t) { return Status(); }));
  }
}

}  // namespace
}  // namespace plumb
