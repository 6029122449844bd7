#include "backend/cpu/neighbors/partition.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/neighbors/distances.hpp"
#include "cellwarp/matrix.hpp"
#include "core/random.hpp"

namespace cellwarp::cpu {
namespace {

// Larger groups spread the cost of bounding a pair of groups; smaller ones are pruned more often.
constexpr Index typical_group_size = 512;
constexpr Index max_group_size = 1280;
constexpr Index max_branches = 256;
constexpr int max_depth = 12;
constexpr Index samples_per_centre = 32;
constexpr Index seeding_samples_per_centre = 8;
constexpr int lloyd_rounds = 3;
constexpr Index rows_per_task = 256;
/// A point this many median radii from its group's centre would coarsen the codes of the rest.
constexpr double stray_radii = 2;

/// Float32 coordinates relative to a sample, so that no offset or scale overflows or cancels.
class LocalFrame {
 public:
  LocalFrame(DeviceMatrix<const double> points, const PointSet& sample)
      : points_(points), origin_(centroid(points, sample)) {
    double extent = 1e-300;
    for (const std::int32_t point : sample) {
      for (Index j = 0; j < points.cols(); ++j) {
        extent = std::max(extent, std::abs(points(point, j) - origin_[j]));
      }
    }
    scale_ = 1 / extent;
  }

  Matrix<float> gather(std::span<const std::int32_t> members) const {
    constexpr double farthest = 1e12;
    Matrix<float> local(std::ssize(members), points_.cols());
    for (Index i = 0; i < local.rows(); ++i) {
      const double* point = points_.row(members[i]);
      for (Index j = 0; j < local.cols(); ++j) {
        const double value = (point[j] - origin_[j]) * scale_;
        local(i, j) = static_cast<float>(std::min(std::max(value, -farthest), farthest));
      }
    }
    return local;
  }

 private:
  DeviceMatrix<const double> points_;
  std::vector<double> origin_;
  double scale_ = 1;
};

PointSet draw_sample(const PointSet& members, Index count, Random& random) {
  PointSet sample(count);
  for (std::int32_t& point : sample) {
    point = members[random.below(members.size())];
  }
  return sample;
}

/// k-means++: each centre is drawn in proportion to its squared distance from the earlier ones.
Matrix<float> seed_centres(MatrixView<const float> sample, Index count, Random& random) {
  Matrix<float> centres(count, sample.cols);
  std::vector<float> gaps(sample.rows, HUGE_VALF);
  Index chosen = 0;
  for (Index centre = 0; centre < count; ++centre) {
    std::ranges::copy(sample.row(chosen), centres.row(centre).begin());
    double mass = shrink_gaps(sample, centres.row(centre).data(), gaps.data()) * random.uniform();
    for (chosen = 0; chosen + 1 < sample.rows && mass > gaps[chosen]; ++chosen) {
      mass -= gaps[chosen];
    }
  }
  return centres;
}

void move_centres_to_means(Workers workers, MatrixView<const float> sample,
                           Matrix<float>& centres) {
  const CentreFinder finder(centres);
  std::vector<std::int32_t> labels(sample.rows);
  parallel_ranges(workers, sample.rows, rows_per_task, [&](Index begin, Index end, int) {
    finder.label(sample.row_range(begin, end - begin), &labels[begin]);
  });

  std::vector<float> counts(centres.rows(), 0);
  for (Index i = 0; i < sample.rows; ++i) {
    const std::span<float> centre = centres.row(labels[i]);
    const float weight = 1 / ++counts[labels[i]];
    for (Index j = 0; j < sample.cols; ++j) {
      centre[j] += weight * (sample(i, j) - centre[j]);
    }
  }
}

std::vector<PointSet> split_by_k_means(Workers workers, DeviceMatrix<const double> points,
                                       const PointSet& members, int depth) {
  const Index size = std::ssize(members);
  const Index branches = std::min(max_branches, ceil_div(size, typical_group_size));
  Random random(members.front(), depth);
  const PointSet drawn = draw_sample(members, branches * samples_per_centre, random);
  const LocalFrame frame(points, drawn);
  const Matrix<float> sample = frame.gather(drawn);

  Matrix<float> centres = seed_centres(
      sample.view().row_range(0, branches * seeding_samples_per_centre), branches, random);
  for (int round = 0; round < lloyd_rounds; ++round) {
    move_centres_to_means(workers, sample, centres);
  }

  const CentreFinder finder(centres);
  std::vector<std::int32_t> labels(size);
  parallel_ranges(workers, size, rows_per_task, [&](Index begin, Index end, int) {
    finder.label(frame.gather(std::span(members).subspan(begin, end - begin)), &labels[begin]);
  });
  std::vector<PointSet> groups(branches);
  for (Index i = 0; i < size; ++i) {
    groups[labels[i]].push_back(members[i]);
  }
  std::erase_if(groups, [](const PointSet& group) { return group.empty(); });
  return groups;
}

/// Appends `members` to `groups`, with any far-off points as groups of their own.
void add_without_strays(DeviceMatrix<const double> points, const PointSet& members,
                        std::vector<PointSet>& groups) {
  std::vector<double> squares(members.size());
  squares_from(centroid(points, members).data(), points, members, squares.data());
  std::vector<double> ranked = squares;
  const auto median = ranked.begin() + std::ssize(ranked) / 2;
  std::nth_element(ranked.begin(), median, ranked.end());

  PointSet core;
  PointSet strays;
  for (std::size_t i = 0; i < members.size(); ++i) {
    (squares[i] > stray_radii * stray_radii * *median ? strays : core).push_back(members[i]);
  }
  groups.push_back(std::move(core));
  if (!strays.empty()) {
    add_without_strays(points, strays, groups);
  }
}

std::vector<PointSet> partition(Workers workers, DeviceMatrix<const double> points,
                                const PointSet& members, int depth) {
  const Index size = std::ssize(members);
  std::vector<PointSet> groups;
  if (size <= max_group_size || depth == max_depth) {
    for (Index first = 0; first < size; first += max_group_size) {
      const Index end = std::min(size, first + max_group_size);
      add_without_strays(points, {members.begin() + first, members.begin() + end}, groups);
    }
    return groups;
  }

  const std::vector<PointSet> branches = split_by_k_means(workers, points, members, depth);
  std::vector<std::vector<PointSet>> parts(branches.size());
  parallel_for(workers, std::ssize(branches), [&](Index branch, int) {
    parts[branch] = partition(workers, points, branches[branch], depth + 1);
  });
  for (std::vector<PointSet>& part : parts) {
    std::ranges::move(part, std::back_inserter(groups));
  }
  return groups;
}

}  // namespace

std::vector<double> centroid(DeviceMatrix<const double> points, const PointSet& members) {
  // Summing differences from one member keeps a large common offset out of the rounding.
  const double* anchor = points.row(members.front());
  std::vector<double> mean(points.cols(), 0);
  for (const std::int32_t member : members) {
    const double* point = points.row(member);
    for (Index j = 0; j < points.cols(); ++j) {
      mean[j] += point[j] - anchor[j];
    }
  }
  for (Index j = 0; j < points.cols(); ++j) {
    mean[j] = anchor[j] + mean[j] / static_cast<double>(members.size());
  }
  return mean;
}

std::vector<PointSet> partition_points(Workers workers, DeviceMatrix<const double> points) {
  PointSet all(points.rows());
  std::iota(all.begin(), all.end(), 0);
  return partition(workers, points, all, 0);
}

}  // namespace cellwarp::cpu
