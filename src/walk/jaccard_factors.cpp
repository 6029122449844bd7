#include "walk/jaccard_factors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.hpp"
#include "stats/symmetric_eigen.hpp"

namespace cellwarp::walking {
namespace {

/// Each term of the slope costs two sparse products; those of the offset cost next to nothing.
constexpr Index slope_rank = 2;
constexpr Index chance_rank = 14;
constexpr Index max_landmarks = 64;

/// Cells spread evenly over the ranks of depth.
std::vector<Index> choose_landmarks(std::span<const std::int32_t> depths) {
  std::vector<Index> cells(depths.size());
  std::iota(cells.begin(), cells.end(), 0);
  std::erase_if(cells, [&](Index cell) { return depths[cell] == 0; });
  std::ranges::stable_sort(cells, {}, [&](Index cell) { return depths[cell]; });
  const Index count = std::min(max_landmarks, std::ssize(cells));
  std::vector<Index> landmarks;
  for (Index i = 0; i < count; ++i) {
    landmarks.push_back(cells[i * (std::ssize(cells) - 1) / std::max<Index>(count - 1, 1)]);
  }
  return landmarks;
}

/// The positions of at most `count` values of greatest magnitude, without negligible ones.
std::vector<Index> leading(const std::vector<double>& values, Index count) {
  constexpr double negligible = 1e-6;
  const auto magnitude = [&](Index i) { return std::abs(values[i]); };
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), magnitude);
  order.resize(std::min(count, std::ssize(order)));
  std::erase_if(order, [&, floor = negligible * magnitude(order[0])](Index i) {
    return magnitude(i) <= floor;
  });
  return order;
}

/// The Nystrom method: the kernel's leading eigenvectors on the landmarks, extended to every cell.
/// Each cell's factors are multiplied by `scale(cell)`, and `spare` columns are left at 0.
template <class Kernel, class Scale>
Factors factor_kernel(const Context& context, Index cells, std::span<const Index> landmarks,
                      Index rank, Index spare, const Kernel& kernel, const Scale& scale) {
  const Index count = std::ssize(landmarks);
  Matrix<double> among(count, count);
  for (Index i = 0; i < among.size(); ++i) {
    among.values()[i] = kernel(landmarks[i / count], landmarks[i % count]);
  }
  const EigenPairs pairs = symmetric_eigen(among);
  const std::vector<Index> kept = leading(pairs.values, rank);
  const Index terms = std::ssize(kept);

  Factors factors{{cells, spare + terms, 0}, {cells, spare + terms, 0}};
  constexpr Index cells_per_task = 1024;
  parallel_ranges(context, cells, cells_per_task, [&](Index begin, Index end, int) {
    std::vector<double> row(count);
    for (Index cell = begin; cell < end; ++cell) {
      if (scale(cell) == 0) {
        continue;
      }
      std::ranges::transform(landmarks, row.begin(),
                             [&](Index other) { return kernel(cell, other); });
      for (Index term = 0; term < terms; ++term) {
        double projection = 0;
        for (Index landmark = 0; landmark < count; ++landmark) {
          projection += row[landmark] * pairs.vectors(landmark, kept[term]);
        }
        const double eigenvalue = pairs.values[kept[term]];
        const double value = projection * scale(cell) / std::sqrt(std::abs(eigenvalue));
        factors.right(cell, spare + term) = static_cast<float>(value);
        factors.left(cell, spare + term) = static_cast<float>(eigenvalue < 0 ? -value : value);
      }
    }
  });
  return factors;
}

}  // namespace

double Factors::at(Index i, Index j) const {
  return std::inner_product(left.row(i).begin(), left.row(i).end(), right.row(j).begin(), 0.0);
}

JaccardFactors factor_jaccard(const Context& context, std::span<const std::int32_t> depths,
                              std::span<const double> mean_overlaps) {
  const Index cells = std::ssize(depths);
  const double mean =
      std::reduce(mean_overlaps.begin(), mean_overlaps.end()) / static_cast<double>(cells);
  const double inverse_root_mean = mean > 0 ? 1 / std::sqrt(mean) : 0;
  const auto share = [&](Index cell) { return mean_overlaps[cell] * inverse_root_mean; };
  const auto chance_overlap = [&](Index i, Index j) { return share(i) * share(j); };
  const auto tangent_point = [&](Index i, Index j) {
    return std::min<double>(chance_overlap(i, j), std::min(depths[i], depths[j]));
  };
  const auto slope = [&](Index i, Index j) {
    const double sum = depths[i] + depths[j];
    const double either = sum - tangent_point(i, j);
    return sum / (either * either);
  };
  const auto at_chance = [&](Index i, Index j) {
    const double point = tangent_point(i, j);
    return point / (depths[i] + depths[j] - point) + slope(i, j) * (chance_overlap(i, j) - point);
  };

  const std::vector<Index> landmarks = choose_landmarks(depths);
  JaccardFactors factors;
  // Times the roots of the depths, the slope is nearly constant, so shallow cells do not dominate.
  factors.slope = factor_kernel(
      context, cells, landmarks, slope_rank, 0,
      [&](Index i, Index j) {
        return slope(i, j) * std::sqrt(static_cast<double>(depths[i]) * depths[j]);
      },
      [&](Index cell) { return depths[cell] > 0 ? 1 / std::sqrt(depths[cell]) : 0; });
  const Index slope_terms = factors.slope.left.cols();
  factors.offset = factor_kernel(context, cells, landmarks, chance_rank, slope_terms, at_chance,
                                 [&](Index cell) { return depths[cell] > 0 ? 1.0 : 0.0; });
  for (Index cell = 0; cell < cells; ++cell) {
    for (Index term = 0; term < slope_terms; ++term) {
      const auto weight = static_cast<float>(share(cell));
      factors.offset.left(cell, term) = -weight * factors.slope.left(cell, term);
      factors.offset.right(cell, term) = weight * factors.slope.right(cell, term);
    }
  }
  return factors;
}

}  // namespace cellwarp::walking
