#include "backend/backend.hpp"

#include <stdexcept>

namespace cellwarp {

Primitives& Backend::find(std::type_index family) const {
  for (const auto& [type, implementation] : families_) {
    if (type == family) {
      return *implementation;
    }
  }
  throw std::logic_error("back end " + name() + " lacks the primitives " + family.name());
}

}  // namespace cellwarp
