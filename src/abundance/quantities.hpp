#pragma once

#include <string>
#include <vector>

#include "abundance/model.hpp"

namespace cellwarp::abundance {

/// A contrast as two rows of the scaled design.
struct Contrast {
  std::string name;
  std::vector<double> from;
  std::vector<double> to;
};

/// One number that is kept of each draw.
struct Quantity {
  QuantityKind kind;
  Index level = 0;
  /// -1 if it belongs to no node.
  Index node = -1;
  /// The contrast of a change; the column of a scale; the earlier column of a correlation.
  Index term = 0;
  Index later_column = 0;

  bool is_change() const {
    return kind >= QuantityKind::lfc_total && kind <= QuantityKind::lfc_absolute;
  }
};

/// What a fit reports, in the order of its table.
struct Quantities {
  /// Throws InputError for a contrast of the wrong length, of no change, or with a used name.
  Quantities(const Model& model, const std::vector<AbundanceContrast>& extra_contrasts);

  Index size() const { return std::ssize(list); }
  /// A row with the names of one quantity, and no numbers yet.
  PosteriorRow labelled_row(const Model& model, Index quantity) const;

  std::vector<Contrast> contrasts;
  std::vector<Quantity> list;
};

}  // namespace cellwarp::abundance
