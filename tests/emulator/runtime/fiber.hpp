#pragma once

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstddef>
#include <memory>
#include <utility>

// These exist only in a process that was linked with the sanitizer.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom,
                                                  std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom,
                                                   std::size_t* old_size);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}

namespace cellwarp::emulator {

/// Tells ThreadSanitizer that what precedes `publish` happens before what follows `observe`.
class OrderingPoint {
 public:
  void publish() {
    if (__tsan_release != nullptr) {
      __tsan_release(this);
    }
  }
  void observe() {
    if (__tsan_acquire != nullptr) {
      __tsan_acquire(this);
    }
  }
};

/// A Boost.Context fiber whose switches the sanitizers know of. Its function never returns.
class Fiber {
 public:
  explicit Fiber(void (*function)()) {
    boost::context::protected_fixedsize_stack allocator(stack_bytes);
    const boost::context::stack_context stack = allocator.allocate();
    own_.stack_bottom = static_cast<char*>(stack.sp) - stack.size;
    own_.stack_size = stack.size;
    if (__tsan_create_fiber != nullptr) {
      own_.tsan_fiber = __tsan_create_fiber(0);
    }

    const auto start = [this, function](boost::context::fiber&& caller) {
      caller_context_ = std::move(caller);
      arrive(own_, &caller_);
      function();
      return std::move(caller_context_);
    };
    own_context_ = boost::context::fiber(std::allocator_arg,
                                         boost::context::preallocated(stack.sp, stack.size, stack),
                                         allocator, start);
  }

  /// Runs the fiber until it suspends.
  void resume() {
    if (__tsan_get_current_fiber != nullptr) {
      caller_.tsan_fiber = __tsan_get_current_fiber();
    }
    depart(caller_, own_);
    own_context_ = std::move(own_context_).resume();
    arrive(caller_, nullptr);
  }

  /// Called on the fiber.
  void suspend() {
    depart(own_, caller_);
    caller_context_ = std::move(caller_context_).resume();
    arrive(own_, &caller_);
  }

 private:
  static constexpr std::size_t stack_bytes = 256 << 10;

  struct Side {
    const void* stack_bottom = nullptr;
    std::size_t stack_size = 0;
    void* fake_stack = nullptr;
    void* tsan_fiber = nullptr;
  };

  static void depart(Side& from, const Side& to) {
    if (__sanitizer_start_switch_fiber != nullptr) {
      __sanitizer_start_switch_fiber(&from.fake_stack, to.stack_bottom, to.stack_size);
    }
    if (__tsan_switch_to_fiber != nullptr) {
      constexpr unsigned without_ordering = 1;
      __tsan_switch_to_fiber(to.tsan_fiber, without_ordering);
    }
  }

  static void arrive(const Side& at, Side* from) {
    if (__sanitizer_finish_switch_fiber != nullptr) {
      __sanitizer_finish_switch_fiber(at.fake_stack, from ? &from->stack_bottom : nullptr,
                                      from ? &from->stack_size : nullptr);
    }
  }

  Side own_;
  Side caller_;
  boost::context::fiber own_context_;
  boost::context::fiber caller_context_;
};

}  // namespace cellwarp::emulator
