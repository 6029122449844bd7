#pragma once

#include <memory>
#include <string>

#include "backend/backend.hpp"
#include "core/parallel.hpp"

namespace cellwarp {

/// The back end for "auto", "cpu", "cuda" or "cuda:N". Throws InputError for any other name, and
/// for a GPU that cannot be used.
std::unique_ptr<Backend> open_backend(const std::string& device, Workers workers);

}  // namespace cellwarp
