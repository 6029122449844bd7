#pragma once

#include <string>

#include "cellwarp/array.hpp"

namespace cellwarp {

/// The cores that the process may use: its affinity mask, capped by a container's CPU quota.
int allowed_cores();

/// The memory that the process may use: the machine's, capped by a container's or job's limit.
Index allowed_memory_bytes();

Index resident_memory_bytes();
Index peak_memory_bytes();

/// Hands freed heap memory back to the system, so that it no longer counts as resident.
void return_freed_memory();

/// A size for people, such as "1.5 GiB".
std::string format_bytes(Index bytes);

}  // namespace cellwarp
