#pragma once

#include <stdexcept>

namespace cellwarp {

/// A fault in the caller's data or options. The message names the place, the value and the cure.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A GPU call failed, or the GPU ran out of memory.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown out of a running analysis once its cancellation flag is set.
class Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("cancelled") {}
};

}  // namespace cellwarp
