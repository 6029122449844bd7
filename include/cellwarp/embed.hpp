#pragma once

#include <cstdint>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/counts.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp {

enum class EmbedMethod {
  /// For RNA: principal components of the log-normalised counts of highly variable genes.
  pca,
  /// For ATAC: singular vectors of the log TF-IDF matrix, which is not centred.
  lsi,
};

struct EmbedOptions {
  EmbedMethod method = EmbedMethod::pca;
  /// Fewer are returned, with a notice, if the matrix is too small to have this many.
  Index components = 50;
  /// How many features to use: for PCA the most variable, for LSI those with the most counts.
  /// Ties with the last are kept too. 0 takes 2,000 genes, or all peaks.
  Index features = 0;
  /// The total that each cell's counts are scaled to.
  double target_sum = 1e4;
  /// Counts every entry as 1.
  bool binarize = false;
  /// PCA only: the values are already normalised, and may be negative. They are decomposed as they
  /// are, for the features of most variance. It excludes `binarize` and `scale`.
  bool normalized = false;
  /// PCA only: scales each gene to unit variance, and clips it at `max_value` deviations.
  bool scale = false;
  double max_value = 10;
  /// LSI only: also returns the first component, which mostly follows sequencing depth.
  bool keep_first = false;
  /// Picks the solver's starting vectors, and so changes only the last digits.
  std::uint64_t seed = 0;
};

/// What each feature was chosen by. Normalised values have their means, and variances as scores.
struct FeatureRanking {
  /// PCA: ln(1 + mean normalised count). LSI: the mean count.
  std::vector<double> means;
  /// PCA: ln(variance / mean) of the normalised counts, NaN for a constant gene. LSI: empty.
  std::vector<double> dispersions;
  /// PCA: the dispersion, standardised among genes of like mean. LSI: the total count. NaN for a
  /// feature that cannot be used.
  std::vector<double> scores;
};

struct Embedding {
  /// Cells x components, the component of most variance first.
  Matrix<float> scores;
  /// The features used, in rising order.
  std::vector<Index> features;
  /// Used features x components. Each column has unit length, and its largest entry is positive.
  /// Beyond the matrix's rank it may be zero.
  Matrix<float> loadings;
  /// Each component's sum of squares over cells - 1, and its share of that of the whole matrix.
  std::vector<double> variances;
  std::vector<double> variance_shares;
  FeatureRanking ranking;
};

/// Embeds cells by their raw counts, which stay sparse throughout and spill to the scratch folder
/// if they exceed the memory budget. Timed as stage "embed". Equal bits for any thread count and
/// budget.
///
/// Throws InputError for a negative count, and for a matrix in which nothing varies.
Embedding embed(const Context& context, const CountSource& counts,
                const EmbedOptions& options = {});

}  // namespace cellwarp
