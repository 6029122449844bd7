#include "walk/left_out.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace cellwarp::walking {

void LeftOutLog::add(const std::string& kind, const std::string& description,
                     std::span<const std::string> names) const {
  if (context_ == nullptr || names.empty()) {
    return;
  }
  constexpr Index names_shown = 8;
  context_->count_dropped(kind, std::ssize(names));
  context_->notice(
      fmt::format("{} ({}): {}", description, names.size(), list_some(names, names_shown)));
  for (const std::string& name : names) {
    entries_->push_back({kind, name});
  }
}

}  // namespace cellwarp::walking
