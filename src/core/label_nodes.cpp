#include "cellwarp/label_nodes.hpp"

namespace cellwarp {

bool LabelNodes::any_unrelated(std::span<const NodeId> labels) const {
  for (std::size_t i = 0; i < labels.size(); ++i) {
    for (const NodeId earlier : labels.first(i)) {
      if (sets[earlier] == sets[labels[i]] && !related(earlier, labels[i])) {
        return true;
      }
    }
  }
  return false;
}

std::string_view LabelNodes::name_of(NodeId label) const {
  if (label >= 0) {
    return names[label];
  }
  return label == broad_label ? "Broad" : "NA";
}

}  // namespace cellwarp
