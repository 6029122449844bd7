#include "de/detected_table.hpp"

#include <algorithm>

#include "de/small_algebra.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "de/detected_table.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::de::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Entries wait here until there are enough to take their logarithms in vectors. Meanwhile their
/// sums reach the cache.
class EntryQueue {
 public:
  explicit EntryQueue(const DetectedTerms& terms) : terms_(terms) {}

  double scale_at(Index position) const {
    return terms_.scales.empty() ? 1 : terms_.scales[position];
  }

  HWY_INLINE void push(const double* factors, double scaled_value, double* sums) {
    __builtin_prefetch(sums);
    factors_[size_] = factors;
    sums_[size_] = sums;
    y_[size_] = scaled_value;
    if (++size_ == capacity) {
      flush();
    }
  }

  void flush() {
    constexpr hn::ScalableTag<double> doubles;
    for (int i = 0; !terms_.scales.empty() && i < size_; i += hn::MaxLanes(doubles)) {
      const auto shifted = hn::Load(doubles, y_ + i) + hn::Set(doubles, 1);
      hn::Store(hn::Log2(doubles, shifted), doubles, y_ + i);
    }
    // With the usual widths as constants, the loops over a row unroll.
    switch (terms_.columns.dimensions) {
      case 1:
      case 2:
        add_to_sums({2});
        break;
      case 3:
        add_to_sums({3});
        break;
      default:
        add_to_sums(terms_.columns);
    }
    size_ = 0;
  }

 private:
  static constexpr int capacity = 128;

  HWY_INLINE void add_to_sums(DetectedColumns columns) const {
    constexpr hn::CappedTag<double, DetectedColumns::vector_size> doubles;
    constexpr Index lanes = hn::MaxLanes(doubles);
    static_assert(DetectedColumns::y_squared == 0);
    const auto is_square = hn::FirstN(doubles, 1);
    for (int i = 0; i < size_; ++i) {
      const double* factors = factors_[i];
      double* sums = sums_[i];
      const auto y = hn::Set(doubles, y_[i]);
      const auto first = hn::IfThenElse(is_square, y, hn::Load(doubles, factors));
      hn::Store(hn::MulAdd(y, first, hn::Load(doubles, sums)), doubles, sums);
      for (Index k = lanes; k < columns.first_pair(); k += lanes) {
        const auto sum = hn::MulAdd(y, hn::Load(doubles, factors + k), hn::Load(doubles, sums + k));
        hn::Store(sum, doubles, sums + k);
      }
      for (Index k = columns.first_pair(); k < columns.size(); k += lanes) {
        hn::Store(hn::Load(doubles, factors + k) + hn::Load(doubles, sums + k), doubles, sums + k);
      }
    }
  }

  const DetectedTerms& terms_;
  int size_ = 0;
  const double* factors_[capacity];
  double* sums_[capacity];
  HWY_ALIGN double y_[capacity] = {};
};

/// Adds some `rows` of a block of cells, all of one unit, to that unit's `sums` of a range of
/// genes.
void add_cell_rows(const DetectedTerms& terms, const CellPlaces& places, const CountBlock& block,
                   std::span<const Index> rows, Index first_gene, Index end_gene, double* sums) {
  EntryQueue queue(terms);
  const Index width = terms.columns.size();
  for (const Index row : rows) {
    const Index position = places.position(block.first + row);
    const double* factors = terms.factors.row(position).data();
    const double scale = queue.scale_at(position);
    const std::span<const std::int32_t> genes = block.matrix.row_indices(row);
    const std::span<const float> values = block.matrix.row_values(row);
    Index i = first_gene == 0 ? 0 : std::ranges::lower_bound(genes, first_gene) - genes.begin();
    for (; i < std::ssize(genes) && genes[i] < end_gene; ++i) {
      queue.push(factors, scale * values[i], sums + genes[i] * width);
    }
  }
  queue.flush();
}

/// `sums` has a row for each unit, with the columns of these genes.
void add_gene_rows(const DetectedTerms& terms, const CellPlaces& places, const SparseView& genes,
                   MatrixView<double> sums) {
  EntryQueue queue(terms);
  for (Index gene = 0; gene < genes.rows; ++gene) {
    const Index first_column = gene * terms.columns.size();
    const std::span<const std::int32_t> cells = genes.row_indices(gene);
    const std::span<const float> values = genes.row_values(gene);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (const Index position = places.position(cells[i]); position != CellPlaces::left_out) {
        queue.push(terms.factors.row(position).data(), queue.scale_at(position) * values[i],
                   &sums(places.unit_at(position), first_column));
      }
    }
  }
  queue.flush();
}

}  // namespace
}  // namespace cellwarp::de::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::de {

HWY_EXPORT(add_cell_rows);
HWY_EXPORT(add_gene_rows);

DetectedTerms::DetectedTerms(const CellLayout& layout, std::span<const double> library_sizes)
    : columns{layout.dimensions},
      units(layout.units()),
      factors(layout.positions(), columns.size(), 0),
      scales(library_sizes.empty() ? 0 : layout.positions()) {
  for (Index position = 0; position < factors.rows(); ++position) {
    double* pair = &factors(position, columns.first_pair());
    for (Index j = 0; j < layout.dimensions; ++j) {
      const double x = factors(position, columns.y_times(j)) = layout.products(j, position);
      // The table's own pairs are rounded, which would hide columns that depend on one another.
      for (Index k = j; k < layout.dimensions; ++k) {
        *pair++ = x * layout.products(k, position);
      }
    }
  }
  for (std::size_t row = 0; row < library_sizes.size(); ++row) {
    scales[layout.position_of_row[row]] = 1e6 / library_sizes[row];
  }
}

DetectedSums::DetectedSums(MatrixView<const double> sums, DetectedColumns columns)
    : sums_(sums), columns_(columns) {
  for (Index unit = 0; unit < sums.rows; ++unit) {
    cells_ += cells(unit);
    sum_ += sums(unit, columns.y_times(0));
    squares_ += sums(unit, columns.y_squared);
  }
}

Quadratic DetectedSums::quadratic() const {
  const Index units = sums_.rows;
  const Index dimensions = columns_.dimensions;
  Quadratic quadratic{.constant = -squares_ / 2,
                      .gradient = std::vector<double>(dimensions * units),
                      .curvature = Matrix<double>(pair_count(dimensions), units)};
  copy_transposed(sums_.col_range(columns_.y_times(0), dimensions),
                  {quadratic.gradient.data(), dimensions, units});
  copy_transposed(sums_.col_range(columns_.first_pair(), pair_count(dimensions)),
                  quadratic.curvature.view());
  return quadratic;
}

DetectedTable::DetectedTable(Workers workers, const DetectedTerms& terms, const CellPlaces& places,
                             Index genes)
    : workers_(workers),
      terms_(terms),
      places_(places),
      genes_(genes),
      sums_(terms.units, genes * terms.columns.size()) {
  constexpr Index values_per_task = Index{1} << 18;
  parallel_ranges(workers, sums_.size(), values_per_task, [&](Index begin, Index end, int) {
    std::fill(sums_.data() + begin, sums_.data() + end, 0.0);
  });
}

void DetectedTable::add_cells(const CountBlock& block) {
  struct Unit {
    std::vector<Index> rows;
    Index entries = 0;
  };
  std::vector<Unit> units(terms_.units);
  Index entries = 0;
  for (Index row = 0; row < block.matrix.rows; ++row) {
    const Index position = places_.position(block.first + row);
    const Index length = std::ssize(block.matrix.row_indices(row));
    if (position != CellPlaces::left_out && length > 0) {
      Unit& unit = units[places_.unit_at(position)];
      unit.rows.push_back(row);
      unit.entries += length;
      entries += length;
    }
  }

  // A unit with too large a share of the block is divided among the threads by genes.
  struct Task {
    Index unit;
    Index first_gene;
    Index end_gene;
  };
  const Index wanted_tasks = workers_.count == 1 ? 1 : Index{3} * workers_.count;
  std::vector<Task> tasks;
  for (Index unit = 0; unit < terms_.units && entries > 0; ++unit) {
    const Index parts = ceil_div(units[unit].entries * wanted_tasks, entries);
    for (Index part = 0; part < parts; ++part) {
      tasks.push_back({unit, genes_ * part / parts, genes_ * (part + 1) / parts});
    }
  }
  parallel_for(workers_, std::ssize(tasks), [&](Index i, int) {
    const auto [unit, first_gene, end_gene] = tasks[i];
    HWY_DYNAMIC_DISPATCH(add_cell_rows)(terms_, places_, block, units[unit].rows, first_gene,
                                        end_gene, sums_.row(unit).data());
  });
}

void DetectedTable::add_genes(const SparseView& genes) {
  // An even number, so that no two tasks write to one cache line.
  constexpr Index genes_per_task = 4;
  const Index width = terms_.columns.size();
  parallel_ranges(workers_, genes.rows, genes_per_task, [&](Index begin, Index end, int) {
    HWY_DYNAMIC_DISPATCH(add_gene_rows)(
        terms_, places_, genes.row_range(begin, end - begin),
        sums_.view().col_range(begin * width, (end - begin) * width));
  });
}

}  // namespace cellwarp::de
#endif
