#pragma once

#include <span>
#include <string>
#include <vector>

#include "cellwarp/walk.hpp"

namespace cellwarp::walking {

/// Counts, announces and lists the things that a walk cannot use.
class LeftOutLog {
 public:
  /// A log that tells nobody, for the trial runs of tuning.
  LeftOutLog() = default;
  LeftOutLog(const Context& context, std::vector<LeftOut>& entries)
      : context_(&context), entries_(&entries) {}

  /// `description` is the notice's subject, such as "marker genes not in the annotation".
  void add(const std::string& kind, const std::string& description,
           std::span<const std::string> names) const;

 private:
  const Context* context_ = nullptr;
  std::vector<LeftOut>* entries_ = nullptr;
};

}  // namespace cellwarp::walking
