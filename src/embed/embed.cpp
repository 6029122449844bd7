#include "cellwarp/embed.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/stage.hpp"
#include "embed/feature_ranking.hpp"
#include "embed/truncated_svd.hpp"

namespace cellwarp {
namespace {

using namespace embedding;

constexpr Index default_genes = 2000;
constexpr Index max_components = 1000;

void check_options(const CountShape& shape, const EmbedOptions& options) {
  if (shape.cells < 2 || shape.features < 1) {
    fail_input("an embedding needs at least 2 cells and 1 feature, but the counts are {} x {}",
               shape.cells, shape.features);
  }
  if (options.components < 1 || options.components > max_components || options.features < 0) {
    fail_input("{} components of {} features were asked for; choose 1 to {} components",
               options.components, options.features, max_components);
  }
  if (!(options.target_sum >= 1 && options.target_sum <= 1e12) || !(options.max_value > 0)) {
    fail_input("the target sum is {} and the clipping value {}; give 1 to 1e12, and above 0",
               options.target_sum, options.max_value);
  }
  if (options.normalized &&
      (options.method != EmbedMethod::pca || options.binarize || options.scale)) {
    fail_input("normalised values are decomposed as they are: by PCA, not binarised or scaled");
  }
}

/// How the entries of one feature become values: ln(1 + count * cell factor * `weight`), and then,
/// for scaling, (that - `mean`) / `deviation`, clipped.
struct FeatureTransform {
  double weight = 1;
  double mean = 0;
  double deviation = 1;

  /// What a count of zero becomes is subtracted, so zeros stay zero; centring undoes the shift.
  double scaled(double value, double limit) const {
    const auto clipped = [&](double x) {
      return std::clamp((x - mean) / deviation, -limit, limit);
    };
    return clipped(value) - clipped(0);
  }
};

ChunkedMatrix weighted_matrix(const Context& context, const CountSource& chosen,
                              std::span<const Index> features, const CountSums& sums,
                              const EmbedOptions& options, Index reserved_bytes) {
  if (options.normalized) {
    const auto keep = [](Index, std::span<const std::int32_t>, std::span<float>) {};
    return {context, *orient(context, chosen, Axis::cells), keep, reserved_bytes};
  }
  const Index cells = chosen.shape().cells;
  const bool scale = options.scale && options.method == EmbedMethod::pca;
  std::vector<FeatureTransform> transforms(features.size());
  if (options.method == EmbedMethod::lsi) {
    for (std::size_t j = 0; j < features.size(); ++j) {
      transforms[j].weight = 1 / sums.features[features[j]].mean(cells);
    }
  } else if (scale) {
    const std::vector<Moments> logs =
        sum_logarithms(context, chosen, sums.cell_factors, options.binarize);
    for (std::size_t j = 0; j < features.size(); ++j) {
      const double variance = logs[j].variance(cells);
      transforms[j].mean = logs[j].mean(cells);
      transforms[j].deviation = variance == 0 ? 1 : std::sqrt(variance);
    }
  }

  const auto weigh = [&](Index cell, std::span<const std::int32_t> columns, std::span<float> row) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      const FeatureTransform& feature = transforms[columns[at]];
      const double count = options.binarize ? 1 : row[at];
      const float value =
          std::log(static_cast<float>(1 + count * sums.cell_factors[cell] * feature.weight));
      row[at] = scale ? static_cast<float>(feature.scaled(value, options.max_value)) : value;
    }
  };
  return {context, *orient(context, chosen, Axis::cells), weigh, reserved_bytes};
}

FeatureRanking rank_features(const CountSums& sums, Index cells, const EmbedOptions& options) {
  if (options.method == EmbedMethod::lsi) {
    return rank_by_total(sums.features, cells);
  }
  return options.normalized ? rank_by_variance(sums.features, cells)
                            : rank_by_dispersion(sums.features, cells);
}

/// The components to compute, the `skipped` ones included.
Index count_components(const Context& context, Index cells, Index features, Index skipped,
                       const EmbedOptions& options) {
  const Index centred = options.method == EmbedMethod::pca ? 1 : 0;
  const Index possible = std::min(cells - centred, features) - skipped;
  if (possible < 1) {
    fail_input(
        "only {} of the features vary over the cells, which leaves nothing to embed. Check "
        "that the matrix holds raw counts",
        features);
  }
  if (possible < options.components) {
    context.notice(fmt::format("{} cells and {} features allow only {} of the {} components", cells,
                               features, possible, options.components));
  }
  return std::min(possible, options.components) + skipped;
}

Matrix<float> without_first_columns(Matrix<float> matrix, Index skipped) {
  if (skipped == 0) {
    return matrix;
  }
  Matrix<float> rest(matrix.rows(), matrix.cols() - skipped);
  for (Index i = 0; i < matrix.rows(); ++i) {
    std::ranges::copy(matrix.row(i).subspan(skipped), rest.row(i).begin());
  }
  return rest;
}

}  // namespace

Embedding embed(const Context& context, const CountSource& counts, const EmbedOptions& options) {
  const CountShape shape = counts.shape();
  check_options(shape, options);
  const Stage stage(context, "embed");
  const bool is_pca = options.method == EmbedMethod::pca;

  const CountSums sums = options.normalized ? CountSums{.features = sum_values(context, counts)}
                                            : sum_counts(context, counts, options);
  if (const Index empty = std::ranges::count(sums.cell_factors, 0.0); empty > 0) {
    context.notice(fmt::format(
        "{} of {} cells have no counts, so they all get the same coordinates", empty, shape.cells));
  }
  Embedding result;
  result.ranking = rank_features(sums, shape.cells, options);
  const Index by_default = is_pca ? default_genes : shape.features;
  result.features =
      highest_scores(result.ranking.scores, options.features == 0 ? by_default : options.features);

  const Index used = std::ssize(result.features);
  const Index skipped = is_pca || options.keep_first ? 0 : 1;
  const Index count = count_components(context, shape.cells, used, skipped, options);
  const Index solver_bytes = svd_bytes(shape.cells, used, count);
  const Index available = context.backend().available_bytes(context.memory_available());
  if (solver_bytes > available) {
    fail_input(
        "{} components of {} cells and {} features need {}, but {} of memory are left; ask "
        "for fewer or raise the budget",
        count, shape.cells, used, format_bytes(solver_bytes), format_bytes(available));
  }

  const ChunkedMatrix matrix = weighted_matrix(context, *keep_features(counts, result.features),
                                               result.features, sums, options, solver_bytes);
  Components components = truncated_svd(context, matrix, count, is_pca, Random(options.seed));
  result.scores = without_first_columns(std::move(components.scores), skipped);
  result.loadings = without_first_columns(std::move(components.loadings), skipped);
  for (const double square : std::span(components.squares).subspan(skipped)) {
    result.variances.push_back(square / static_cast<double>(shape.cells - 1));
    result.variance_shares.push_back(square / components.total_square);
  }
  return result;
}

}  // namespace cellwarp
