#include "graph/knn_duplicates.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/random.hpp"

namespace cellwarp {
namespace {

constexpr Index points_per_task = 4096;

std::uint64_t hash_point(std::span<const double> point) {
  std::uint64_t hash = 0;
  for (const double coordinate : point) {
    // Adding zero gives -0 the bits of +0.
    hash = std::rotl(hash, 29) * 0x9e3779b97f4a7c15ULL +
           std::bit_cast<std::uint64_t>(coordinate + 0.0);
  }
  return mix_bits(hash);
}

/// The points whose hash bucket holds more than `copies` points.
std::vector<std::int32_t> in_crowded_buckets(Workers workers, MatrixView<const double> points,
                                             Index copies) {
  const std::uint64_t bucket_count = std::bit_ceil<std::uint64_t>(points.rows);
  Array<std::uint32_t> buckets(points.rows);
  parallel_ranges(workers, points.rows, points_per_task, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      buckets[i] = hash_point(points.row(i)) & (bucket_count - 1);
    }
  });
  Array<std::int32_t> sizes(bucket_count, 0);
  for (const std::uint32_t bucket : buckets) {
    ++sizes[bucket];
  }
  std::vector<std::int32_t> crowded;
  for (std::int32_t i = 0; i < points.rows; ++i) {
    if (sizes[buckets[i]] > copies) {
      crowded.push_back(i);
    }
  }
  return crowded;
}

}  // namespace

std::vector<std::int32_t> find_stand_ins(Workers workers, MatrixView<const double> points,
                                         Index k) {
  std::vector<std::int32_t> suspects = in_crowded_buckets(workers, points, k + 1);
  std::ranges::stable_sort(suspects, [&](std::int32_t a, std::int32_t b) {
    return std::ranges::lexicographical_compare(points.row(a), points.row(b));
  });

  std::vector<std::int32_t> stand_ins;
  Index first_copy = 0;
  for (Index i = 1; i < std::ssize(suspects); ++i) {
    if (!std::ranges::equal(points.row(suspects[i]), points.row(suspects[first_copy]))) {
      first_copy = i;
    } else if (i > first_copy + k) {
      if (stand_ins.empty()) {
        stand_ins.resize(points.rows);
        std::iota(stand_ins.begin(), stand_ins.end(), 0);
      }
      stand_ins[suspects[i]] = suspects[first_copy + k];
    }
  }
  return stand_ins;
}

}  // namespace cellwarp
