#include "core/parallel.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <stdexcept>
#include <thread>
#include <vector>

namespace cellwarp {
namespace {

TEST(ParallelFor, RunsEachTaskOnceOnAValidWorker) {
  std::vector<int> visits(1000);
  parallel_ranges(4, 1000, 7, [&](Index begin, Index end, int worker) {
    EXPECT_LT(worker, 4);
    for (Index i = begin; i < end; ++i) {
      ++visits[i];
    }
  });
  EXPECT_THAT(visits, ::testing::Each(1));
}

TEST(ParallelFor, ReportsTheFirstFailingTask) {
  const auto fail_from_five = [](Index task, int /*worker*/) {
    if (task >= 5) {
      throw std::runtime_error(std::to_string(task));
    }
  };
  for (int round = 0; round < 20; ++round) {
    EXPECT_THAT([&] { parallel_for(4, 100, fail_from_five); },
                ::testing::ThrowsMessage<std::runtime_error>(::testing::StrEq("5")));
  }
}

TEST(ParallelFor, RunsANestedLoopOnItsCallersThread) {
  parallel_for(3, 30, [](Index /*task*/, int /*worker*/) {
    const std::thread::id caller = std::this_thread::get_id();
    parallel_for(3, 30, [&](Index /*task*/, int worker) {
      EXPECT_EQ(worker, 0);
      EXPECT_EQ(std::this_thread::get_id(), caller);
    });
  });
}

/// Returns only once two threads are in the loop together.
void meet_on_two_threads() {
  std::latch both(2);
  parallel_for(2, 2, [&](Index /*task*/, int /*worker*/) { both.arrive_and_wait(); });
}

TEST(ParallelFor, UsesSeveralThreadsAgainInAForkedChild) {
  meet_on_two_threads();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet_on_two_threads();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ParallelFor, StopsOnceCancelled) {
  std::atomic<bool> cancel = false;
  std::atomic<int> started = 0;
  const auto cancel_at_once = [&](Index /*task*/, int /*worker*/) {
    ++started;
    cancel = true;
  };
  EXPECT_THROW(parallel_for({2, &cancel}, 1000, cancel_at_once), Cancelled);
  EXPECT_LE(started, 2);
}

}  // namespace
}  // namespace cellwarp
