#include "core/stage.hpp"

#include <utility>

namespace cellwarp {

bool StageClock::enter(const std::string& stage) {
  const std::thread::id self = std::this_thread::get_id();
  std::thread::id owner;
  if (!owner_.compare_exchange_strong(owner, self) && owner != self) {
    return false;
  }
  charge_innermost();
  open_.push_back(stage);
  return true;
}

void StageClock::leave() {
  charge_innermost();
  open_.pop_back();
  if (open_.empty()) {
    owner_ = std::thread::id();
  }
}

void StageClock::charge_innermost() {
  const auto now = std::chrono::steady_clock::now();
  if (!open_.empty()) {
    seconds_[open_.back()] += std::chrono::duration<double>(now - since_).count();
  }
  since_ = now;
}

Stage::Stage(const Context& context, std::string name, Index total_steps)
    : context_(context),
      name_(std::move(name)),
      total_steps_(total_steps),
      timed_(context.clock().enter(name_)) {}

Stage::~Stage() {
  if (timed_) {
    context_.clock().leave();
  }
}

void Stage::advance(Index steps) {
  context_.throw_if_cancelled();
  if (total_steps_ > 0) {
    context_.report_progress(name_, done_steps_ += steps, total_steps_);
  }
}

}  // namespace cellwarp
