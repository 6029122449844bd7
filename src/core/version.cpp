#include "cellwarp/version.hpp"

namespace cellwarp {

const char* version() {
  return CELLWARP_VERSION;
}

}  // namespace cellwarp
