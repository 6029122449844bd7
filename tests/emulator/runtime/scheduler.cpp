#include "emulator/runtime/scheduler.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "emulator/runtime/fiber.hpp"

namespace cellwarp::emulator {

Position position;

namespace {

constexpr int max_threads = 1024;
constexpr std::uint64_t undefined_value = ~std::uint64_t{0};

enum class State { ready, at_warp_exchange, at_block_barrier, finished };

void run_kernels();

struct Thread {
  Fiber fiber{run_kernels};
  State state = State::finished;
  unsigned mask = 0;
  std::uint64_t offered = 0;
  PendingCopies copies;
};

/// A thread may reach the next barrier before another has left this one, so two points alternate.
struct Barrier {
  std::array<OrderingPoint, 2> points;
  unsigned round = 0;

  OrderingPoint& current() { return points[round % 2]; }
};

struct Warp {
  std::array<std::uint64_t, lanes_per_warp> exchanged = {};
  unsigned live = 0;
  unsigned exchange_members = 0;
  Barrier barrier;
  bool barrier_entered = false;
};

/// The block that is running. Its fibers are made on first use and serve every later launch.
struct Block {
  const char* kernel_name = "host code";
  const std::function<void()>* kernel = nullptr;
  void* shared_memory = nullptr;
  std::array<Thread*, max_threads> threads = {};
  std::array<Warp, max_threads / lanes_per_warp> warps;
  Barrier barrier;
  int true_predicates = 0;
  OrderingPoint start;
  OrderingPoint end;
} block;

Thread& running_thread() {
  return *block.threads[position.thread.x];
}

Warp& running_warp() {
  return block.warps[position.thread.x / lanes_per_warp];
}

unsigned running_lane_bit() {
  return 1U << (position.thread.x % lanes_per_warp);
}

void wait_in(State state) {
  Thread& thread = running_thread();
  thread.state = state;
  thread.fiber.suspend();
}

void run_kernels() {
  while (true) {
    block.start.observe();
    (*block.kernel)();
    block.end.publish();
    running_warp().live &= ~running_lane_bit();
    wait_in(State::finished);
  }
}

/// Lets go the lanes that wait with `mask`, if all the live ones in it do.
bool complete_exchange(Warp& warp, Thread* const* lanes, unsigned mask) {
  const unsigned members = mask & warp.live;
  for (int lane = 0; lane < lanes_per_warp; ++lane) {
    const bool arrived = lanes[lane]->state == State::at_warp_exchange && lanes[lane]->mask == mask;
    if ((members >> lane & 1) != 0 && !arrived) {
      return false;
    }
  }
  for (int lane = 0; lane < lanes_per_warp; ++lane) {
    const bool member = (members >> lane & 1) != 0;
    warp.exchanged[lane] = member ? lanes[lane]->offered : undefined_value;
    if (member) {
      lanes[lane]->state = State::ready;
    }
  }
  warp.exchange_members = members;
  warp.barrier.round += warp.barrier_entered ? 1 : 0;
  warp.barrier_entered = false;
  return true;
}

bool complete_any_exchange(Warp& warp, Thread* const* lanes) {
  bool waiting = false;
  for (int lane = 0; lane < lanes_per_warp; ++lane) {
    if (lanes[lane]->state == State::at_warp_exchange) {
      if (complete_exchange(warp, lanes, lanes[lane]->mask)) {
        return true;
      }
      waiting = true;
    }
  }
  if (waiting) {
    fault("deadlock: a warp operation waits for a lane that never reaches it");
  }
  return false;
}

/// Runs a warp as far ahead of the others as it can get, which exposes missing barriers.
void run_warp(int warp) {
  const int first = warp * lanes_per_warp;
  do {
    for (int index = first; index < first + lanes_per_warp; ++index) {
      if (block.threads[index]->state == State::ready) {
        position.thread.x = index;
        block.threads[index]->fiber.resume();
      }
    }
  } while (complete_any_exchange(block.warps[warp], &block.threads[first]));
}

bool complete_block_barrier(int threads) {
  bool released = false;
  block.true_predicates = 0;
  for (int index = 0; index < threads; ++index) {
    Thread& thread = *block.threads[index];
    if (thread.state == State::at_block_barrier) {
      thread.state = State::ready;
      block.true_predicates += static_cast<int>(thread.offered);
      released = true;
    }
  }
  ++block.barrier.round;
  return released;
}

void run_block(int threads, std::size_t shared_bytes) {
  // Shared memory starts undefined; all ones is a NaN in every floating-point type.
  std::memset(block.shared_memory, 0xff, shared_bytes);
  for (int index = 0; index < threads; ++index) {
    Thread& thread = *block.threads[index];
    thread.state = State::ready;
    thread.copies.landed = thread.copies.issued;
    block.warps[index / lanes_per_warp].live = ~0U;
  }

  block.start.publish();
  do {
    for (int warp = 0; warp < threads / lanes_per_warp; ++warp) {
      run_warp(warp);
    }
  } while (complete_block_barrier(threads));
  block.end.observe();
}

}  // namespace

void run_grid(const char* kernel_name, dim3 grid, int threads, std::size_t shared_bytes,
              cudaStream_t stream, const std::function<void()>& kernel) {
  static std::mutex one_grid_at_a_time;
  const std::lock_guard lock(one_grid_at_a_time);
  block.kernel_name = kernel_name;
  if (threads <= 0 || threads > max_threads || threads % lanes_per_warp != 0) {
    fault("a block must be 1 to 32 whole warps");
  }
  if (stream == nullptr) {
    fault("the default stream is not ordered with the back end's streams");
  }

  for (int index = 0; index < threads; ++index) {
    if (block.threads[index] == nullptr) {
      block.threads[index] = new Thread;
    }
  }
  block.kernel = &kernel;
  if (posix_memalign(&block.shared_memory, 128, shared_bytes) != 0) {
    fault("the host is out of memory");
  }
  position = {.block_size = dim3(threads), .grid_size = grid};
  for (position.block.y = 0; position.block.y < grid.y; ++position.block.y) {
    for (position.block.x = 0; position.block.x < grid.x; ++position.block.x) {
      run_block(threads, shared_bytes);
    }
  }
  std::free(block.shared_memory);
  block.kernel_name = "host code";
}

void* dynamic_shared_memory() {
  return block.shared_memory;
}

int synchronize_block(bool predicate) {
  OrderingPoint& point = block.barrier.current();
  running_thread().offered = predicate ? 1 : 0;
  point.publish();
  wait_in(State::at_block_barrier);
  point.observe();
  return block.true_predicates;
}

void synchronize_warp(unsigned mask) {
  Warp& warp = running_warp();
  OrderingPoint& point = warp.barrier.current();
  warp.barrier_entered = true;
  point.publish();
  exchange_in_warp(mask, 0);
  point.observe();
}

const std::uint64_t* exchange_in_warp(unsigned mask, std::uint64_t value) {
  if ((mask & running_lane_bit()) == 0) {
    fault("a lane is missing from its own mask");
  }
  Thread& thread = running_thread();
  thread.mask = mask;
  thread.offered = value;
  wait_in(State::at_warp_exchange);
  return running_warp().exchanged.data();
}

unsigned exchange_members() {
  return running_warp().exchange_members;
}

PendingCopies& pending_copies() {
  return running_thread().copies;
}

void fault(const char* message) {
  std::fprintf(stderr, "CUDA emulator: %s, in %s\n", message, block.kernel_name);
  std::abort();
}

}  // namespace cellwarp::emulator
