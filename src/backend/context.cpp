#include "cellwarp/context.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "backend/open_backend.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/stage.hpp"

namespace cellwarp {
namespace {

constexpr int max_threads = 1024;

ContextOptions resolve(ContextOptions options) {
  if (options.threads < 0 || options.threads > max_threads) {
    fail_input("{} threads were asked for; give 1 to {}, or 0 for every core", options.threads,
               max_threads);
  }
  if (options.threads == 0) {
    options.threads = std::min(allowed_cores(), max_threads);
  }
  if (options.memory_bytes < 0) {
    fail_input("the memory budget of {} bytes is negative", options.memory_bytes);
  }
  if (options.memory_bytes == 0) {
    options.memory_bytes = allowed_memory_bytes() / 4 * 3;
  }
  if (options.scratch.empty()) {
    const char* temporary = std::getenv("TMPDIR");
    options.scratch = temporary != nullptr ? temporary : "/tmp";
  } else if (!std::filesystem::is_directory(options.scratch)) {
    fail_input("{}: the scratch folder does not exist; create it or name another", options.scratch);
  }
  return options;
}

}  // namespace

struct Context::State {
  ContextOptions options;
  std::unique_ptr<Backend> backend;
  StageClock clock;
  /// Guards `log` and the calls of the progress sink.
  std::mutex mutex;
  RunLog log;
};

Context::Context(const ContextOptions& options) : state_(std::make_unique<State>()) {
  state_->options = resolve(options);
  state_->backend = open_backend(options.device, *this);
}

Context::~Context() = default;
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;

std::string Context::device() const {
  return state_->backend->name();
}

std::string Context::device_description() const {
  return state_->backend->description();
}

int Context::threads() const {
  return state_->options.threads;
}

Index Context::memory_budget() const {
  return state_->options.memory_bytes;
}

Index Context::memory_available() const {
  return std::max<Index>(memory_budget() - resident_memory_bytes(), 0);
}

const std::string& Context::scratch() const {
  return state_->options.scratch;
}

RunLog Context::log() const {
  const std::lock_guard lock(state_->mutex);
  RunLog log = state_->log;
  log.seconds = state_->clock.seconds();
  return log;
}

void Context::notice(const std::string& message) const {
  const std::lock_guard lock(state_->mutex);
  state_->log.notices.push_back(message);
  if (state_->options.progress != nullptr) {
    state_->options.progress->notice(message);
  }
}

void Context::count_dropped(const std::string& kind, Index count) const {
  if (count > 0) {
    const std::lock_guard lock(state_->mutex);
    state_->log.dropped[kind] += count;
  }
}

void Context::report_progress(std::string_view stage, Index done, Index total) const {
  if (state_->options.progress != nullptr) {
    const std::lock_guard lock(state_->mutex);
    state_->options.progress->progress(stage, done, total);
  }
}

void Context::throw_if_cancelled() const {
  if (cancel_flag() != nullptr && cancel_flag()->load(std::memory_order_relaxed)) {
    throw Cancelled();
  }
}

const std::atomic<bool>* Context::cancel_flag() const {
  return state_->options.cancel;
}

Backend& Context::backend() const {
  return *state_->backend;
}

StageClock& Context::clock() const {
  return state_->clock;
}

}  // namespace cellwarp
