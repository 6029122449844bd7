#pragma once

namespace cellwarp {

/// The library's version, as "major.minor.patch".
const char* version();

}  // namespace cellwarp
