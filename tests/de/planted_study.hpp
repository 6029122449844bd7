#pragma once

#include <string>
#include <vector>

#include "cellwarp/de.hpp"

namespace cellwarp::test {

struct StudyShape {
  Index individuals = 8;
  Index samples_each = 2;
  /// Sizes are log-normal about this.
  Index cells_each = 60;
  double size_spread = 0.5;
  Index genes = 20;
  /// Standard deviations of the log mean.
  double individual_sd = 0.3;
  double sample_sd = 0.3;
  double pool_sd = 0;
  double slope_sd = 0;
  /// The effect of `marker` on the log mean of each of the first `affected` genes.
  Index affected = 0;
  double within_slope = 1;
  double between_slope = 1;
  std::uint64_t seed = 1;
};

/// Negative binomial counts, with the samples' cells interleaved. The columns are `individual`,
/// `sample`, `pool` (crossed with individuals), `group` (by individual), `region` and `marker` (by
/// sample), `score`, `depth`, `n_counts` and `type` (by cell). Only `marker` has a fixed effect.
class PlantedStudy {
 public:
  explicit PlantedStudy(const StudyShape& shape);

  ColumnTable table() const { return column_table(columns, counts.rows()); }
  const Column& column(const std::string& name) const;
  /// With `n_counts` as the library size, unless the options give it no use.
  std::vector<DeFit> fit(const Context& context, DeOptions options) const;
  /// Writes an h5ad file, with the genes g0, g1 and so on, but the last is MT-CO1.
  void write(const std::string& path) const;

  /// Cells x genes.
  SparseMatrix counts;
  std::vector<Column> columns;
};

}  // namespace cellwarp::test
