#include "de/column_diagnosis.hpp"

#include <cmath>
#include <limits>

#include "de/column_moments.hpp"
#include "stats/cholesky.hpp"

namespace cellwarp::de {
namespace {

/// For each column, the sum over cells of the squared deviation of their group's mean.
std::vector<double> between_squares(const Matrix<double>& values, const Factor& factor,
                                    const std::vector<double>& overall) {
  const Matrix<double> means = group_means(values, factor);
  const std::vector<Index> sizes = group_sizes(factor);
  std::vector<double> squares(values.cols());
  for (Index level = 0; level < means.rows(); ++level) {
    for (Index column = 0; column < values.cols(); ++column) {
      squares[column] +=
          static_cast<double>(sizes[level]) * std::pow(means(level, column) - overall[column], 2);
    }
  }
  return squares;
}

}  // namespace

std::vector<Index> group_sizes(const Factor& factor) {
  std::vector<Index> sizes(factor.levels.size());
  for (const std::int32_t code : factor.codes) {
    ++sizes[code];
  }
  return sizes;
}

Matrix<double> group_means(const Matrix<double>& values, const Factor& factor) {
  Matrix<double> means(std::ssize(factor.levels), values.cols(), 0);
  for (Index row = 0; row < values.rows(); ++row) {
    add_scaled(means.row(factor.codes[row]), 1, values.row(row));
  }
  const std::vector<Index> sizes = group_sizes(factor);
  for (Index level = 0; level < means.rows(); ++level) {
    scale(means.row(level), 1 / static_cast<double>(sizes[level]));
  }
  return means;
}

std::vector<double> variance_inflation(const Matrix<double>& values, Index first) {
  const Index columns = values.cols() - first;
  std::vector<double> factors(columns, not_estimated);
  if (values.rows() <= columns) {
    return factors;
  }
  const std::vector<double> means = column_means(values);
  Matrix<double> products(columns, columns, 0);
  std::vector<double> centred(columns);
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index i = 0; i < columns; ++i) {
      centred[i] = values(row, first + i) - means[first + i];
      add_scaled(products.row(i).first(i + 1), centred[i], centred);
    }
  }
  for (Index i = 0; i < columns; ++i) {
    const double rounding =
        1e-24 * static_cast<double>(values.rows()) * std::pow(means[first + i], 2);
    products(i, i) = products(i, i) > rounding ? products(i, i) : 0;
  }
  const stats::Cholesky factor(products, 1e-10);
  const Matrix<double> inverse = factor.inverse();
  for (Index i = 0; i < columns; ++i) {
    if (products(i, i) > 0) {
      factors[i] = factor.keeps(i) ? inverse(i, i) * products(i, i)
                                   : std::numeric_limits<double>::infinity();
    }
  }
  return factors;
}

std::vector<ColumnDiagnosis> diagnose_columns(const Design& design, const SamplingLevels& levels) {
  const Index first = design.has_intercept ? 1 : 0;
  const Factor& samples = levels.samples.factor;
  const std::vector<double> means = column_means(design.values);
  const std::vector<double> total = column_squares(design.values, means);
  const std::vector<double> by_sample = between_squares(design.values, samples, means);
  const std::vector<double> by_individual =
      levels.individuals ? between_squares(design.values, levels.individuals->factor, means)
                         : by_sample;
  const std::vector<double> vif_cells = variance_inflation(design.values, first);
  const std::vector<double> vif_samples =
      variance_inflation(group_means(design.values, samples), first);

  const auto share = [&](double squares, Index column) {
    const double fraction = squares / total[column];
    return fraction < 1e-12 ? 0 : fraction;
  };
  std::vector<ColumnDiagnosis> columns;
  for (Index column = first; column < design.values.cols(); ++column) {
    columns.push_back({design.names[column], share(by_individual[column], column),
                       share(by_sample[column] - by_individual[column], column),
                       share(total[column] - by_sample[column], column), vif_cells[column - first],
                       vif_samples[column - first]});
  }
  return columns;
}

}  // namespace cellwarp::de
