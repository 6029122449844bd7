#include "backend/cpu/neighbors/distances.hpp"

#include <algorithm>
#include <cmath>

#include "backend/cpu/neighbors/prefetch.hpp"
#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/neighbors/distances.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
HWY_INLINE T squared_distance(const T* a, const T* b, Index dimensions) {
  const hn::ScalableTag<T> tag;
  const Index lanes = hn::Lanes(tag);
  auto even = hn::Zero(tag);
  auto odd = hn::Zero(tag);
  Index j = 0;
  for (; j + 2 * lanes <= dimensions; j += 2 * lanes) {
    const auto first = hn::LoadU(tag, a + j) - hn::LoadU(tag, b + j);
    const auto second = hn::LoadU(tag, a + j + lanes) - hn::LoadU(tag, b + j + lanes);
    even = hn::MulAdd(first, first, even);
    odd = hn::MulAdd(second, second, odd);
  }
  if (j + lanes <= dimensions) {
    const auto gap = hn::LoadU(tag, a + j) - hn::LoadU(tag, b + j);
    even = hn::MulAdd(gap, gap, even);
    j += lanes;
  }
  if (dimensions < lanes) {
    T sum = 0;
    for (; j < dimensions; ++j) {
      sum += (a[j] - b[j]) * (a[j] - b[j]);
    }
    return sum;
  }
  // The last vector overlaps the one before it, whose lanes are masked off.
  const Index last = dimensions - lanes;
  const auto gap = hn::IfThenZeroElse(hn::FirstN(tag, j - last),
                                      hn::LoadU(tag, a + last) - hn::LoadU(tag, b + last));
  return hn::GetLane(hn::SumOfLanes(tag, even + hn::MulAdd(gap, gap, odd)));
}

void squares_from(const double* origin, DeviceMatrix<const double> points,
                  std::span<const std::int32_t> members, double* squares) {
  for (std::size_t i = 0; i < members.size(); ++i) {
    squares[i] = squared_distance(origin, points.row(members[i]), points.cols());
  }
}

void squares_of_pairs(DeviceMatrix<const double> points, const std::int32_t* firsts,
                      const std::int32_t* seconds, std::span<const PointPair> pairs,
                      double* squares) {
  constexpr std::size_t prefetch_distance = 4;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const PointPair upcoming = pairs[std::min(i + prefetch_distance, pairs.size() - 1)];
    prefetch(points.row(firsts[upcoming.first]), points.cols());
    prefetch(points.row(seconds[upcoming.second]), points.cols());
    squares[i] = squared_distance(points.row(firsts[pairs[i].first]),
                                  points.row(seconds[pairs[i].second]), points.cols());
  }
}

double shrink_gaps(MatrixView<const float> sample, const float* centre, float* gaps) {
  double total = 0;
  for (Index i = 0; i < sample.rows; ++i) {
    gaps[i] = std::min(gaps[i], squared_distance(&sample(i, 0), centre, sample.cols));
    total += gaps[i];
  }
  return total;
}

/// Minimises |c|^2 / 2 - x.c over the centres c, for several points x at once.
void label_points(MatrixView<const float> columns, MatrixView<const float> points,
                  std::int32_t* labels) {
  constexpr Index batch = 8;
  const hn::ScalableTag<float> tag;
  using Floats = hn::Vec<decltype(tag)>;
  for (Index first = 0; first < points.rows; first += batch) {
    const float* rows[batch];
    Floats best[batch];
    Floats best_label[batch];
    for (Index r = 0; r < batch; ++r) {
      rows[r] = &points(std::min(first + r, points.rows - 1), 0);
      best[r] = hn::Set(tag, HUGE_VALF);
      best_label[r] = hn::Zero(tag);
    }
    for (Index centre = 0; centre < columns.cols; centre += hn::Lanes(tag)) {
      Floats score[batch];
      for (Index r = 0; r < batch; ++r) {
        score[r] = hn::Load(tag, &columns(points.cols, centre));
      }
      for (Index j = 0; j < points.cols; ++j) {
        const Floats coordinate = hn::Load(tag, &columns(j, centre));
        for (Index r = 0; r < batch; ++r) {
          score[r] = hn::NegMulAdd(hn::Set(tag, rows[r][j]), coordinate, score[r]);
        }
      }
      const Floats label = hn::Iota(tag, 0) + hn::Set(tag, static_cast<float>(centre));
      for (Index r = 0; r < batch; ++r) {
        best_label[r] = hn::IfThenElse(score[r] < best[r], label, best_label[r]);
        best[r] = hn::Min(score[r], best[r]);
      }
    }
    for (Index r = 0; r < std::min(batch, points.rows - first); ++r) {
      const auto winners = best[r] == hn::MinOfLanes(tag, best[r]);
      const Floats label = hn::MaxOfLanes(tag, hn::IfThenElseZero(winners, best_label[r]));
      labels[first + r] = static_cast<std::int32_t>(hn::GetLane(label));
    }
  }
}

}  // namespace
}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(squares_from);
HWY_EXPORT(squares_of_pairs);
HWY_EXPORT(shrink_gaps);
HWY_EXPORT(label_points);

void squares_from(const double* origin, DeviceMatrix<const double> points,
                  std::span<const std::int32_t> members, double* squares) {
  HWY_DYNAMIC_DISPATCH(squares_from)(origin, points, members, squares);
}

void squares_of_pairs(DeviceMatrix<const double> points, const std::int32_t* firsts,
                      const std::int32_t* seconds, std::span<const PointPair> pairs,
                      double* squares) {
  HWY_DYNAMIC_DISPATCH(squares_of_pairs)(points, firsts, seconds, pairs, squares);
}

double shrink_gaps(MatrixView<const float> sample, const float* centre, float* gaps) {
  return HWY_DYNAMIC_DISPATCH(shrink_gaps)(sample, centre, gaps);
}

CentreFinder::CentreFinder(MatrixView<const float> centres) {
  constexpr Index widest_vector = 16;
  columns_ = Matrix<float>(centres.cols + 1, round_up(centres.rows, widest_vector), 0);
  std::ranges::fill(columns_.row(centres.cols).subspan(centres.rows), HUGE_VALF);
  for (Index centre = 0; centre < centres.rows; ++centre) {
    for (Index j = 0; j < centres.cols; ++j) {
      columns_(j, centre) = centres(centre, j);
      columns_(centres.cols, centre) += centres(centre, j) * centres(centre, j) / 2;
    }
  }
}

void CentreFinder::label(MatrixView<const float> points, std::int32_t* labels) const {
  HWY_DYNAMIC_DISPATCH(label_points)(columns_.view(), points, labels);
}

}  // namespace cellwarp::cpu
#endif
