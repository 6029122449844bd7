// Principal components of donors. There are far fewer donors than genes or variants, so they come
// from the donors x donors matrix of products, which can be added up a batch of rows at a time.

#include "pseudobulk/components.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <unordered_set>

#include "backend/buffer.hpp"
#include "backend/dense.hpp"
#include "cellwarp/pseudobulk.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "stats/symmetric_eigen.hpp"

namespace cellwarp {
namespace {

/// The sum of z z' over rows z.
class DonorProducts {
 public:
  DonorProducts(const Context& context, Index donors)
      : backend_(context.backend()),
        batch_(rows_per_batch, donors),
        products_(backend_, donors, donors) {
    products_.zero();
  }

  Index rows() const { return rows_; }

  void add(std::span<const double> row, double scale) {
    std::ranges::transform(row, batch_.row(rows_ % rows_per_batch).begin(),
                           [=](double value) { return scale * value; });
    if (++rows_ % rows_per_batch == 0) {
      multiply(rows_per_batch);
    }
  }

  EigenPairs finish() {
    if (rows_ % rows_per_batch != 0) {
      multiply(rows_ % rows_per_batch);
    }
    return symmetric_eigen(to_host(backend_, products_.matrix()));
  }

 private:
  static constexpr Index rows_per_batch = 1024;

  void multiply(Index rows) {
    const DeviceInput<double> input(backend_, batch_.view().row_range(0, rows));
    backend_.primitives<DensePrimitives>().multiply(
        input.matrix(), input.matrix(), products_.matrix(), {.transpose_a = true, .keep = 1});
  }

  Backend& backend_;
  Matrix<double> batch_;
  DeviceBuffer<double> products_;
  Index rows_ = 0;
};

struct Centred {
  double mean = 0;
  double sum_of_squares = 0;
  Index missing = 0;
};

/// Subtracts the mean, and sets missing values to it.
Centred centre(std::span<double> row) {
  Centred result;
  for (const double value : row) {
    result.mean += std::isnan(value) ? 0 : value;
    result.missing += std::isnan(value) ? 1 : 0;
  }
  result.mean /= static_cast<double>(std::max<Index>(std::ssize(row) - result.missing, 1));
  for (double& value : row) {
    value = std::isnan(value) ? 0 : value - result.mean;
    result.sum_of_squares += value * value;
  }
  return result;
}

/// The point of the scree plot that lies farthest below the chord from its first to its last.
Index elbow(std::span<const double> variances) {
  const Index count = std::ssize(variances);
  Index best = 0;
  double widest_gap = 0;
  for (Index i = 1; i + 1 < count; ++i) {
    const double chord = std::lerp(variances.front(), variances.back(),
                                   static_cast<double>(i) / static_cast<double>(count - 1));
    if (chord - variances[i] > widest_gap) {
      widest_gap = chord - variances[i];
      best = i;
    }
  }
  return std::min(best + 1, count);
}

/// Each component's sign makes its largest score positive.
DonorTable scores(const EigenPairs& pairs, Index count, double variance_scale,
                  std::span<const std::string> donors, std::string_view prefix) {
  DonorTable table{.donors = {donors.begin(), donors.end()},
                   .values = Matrix<double>(count, std::ssize(donors))};
  for (Index k = 0; k < count; ++k) {
    table.names.push_back(fmt::format("{}{}", prefix, k + 1));
    const std::span<double> row = table.values.row(k);
    for (Index i = 0; i < std::ssize(row); ++i) {
      row[i] = pairs.vectors(i, k);
    }
    const double largest =
        *std::ranges::max_element(row, {}, [](double value) { return std::abs(value); });
    const double scale =
        std::copysign(std::sqrt(std::max(pairs.values[k], 0.0) * variance_scale), largest);
    for (double& value : row) {
      value *= scale;
    }
  }
  return table;
}

double dot(std::span<const float> a, std::span<const float> b) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < a.size(); ++i) {
    sum += a[i] * b[i];
  }
  return sum;
}

/// Picks common variants that are far enough apart, and in weak LD with those picked just before.
class VariantPruner {
 public:
  explicit VariantPruner(std::vector<Index> samples)
      : samples_(std::move(samples)), dosages_(samples_.size()) {}

  void add_block(const GenotypeBlock& block, DonorProducts& products) {
    if (block.chromosome != chromosome_) {
      chromosome_ = block.chromosome;
      recent_.clear();
      last_tried_.reset();
    }
    for (Index i = 0; i < std::ssize(block.variants); ++i) {
      const Index position = block.variants[i].position;
      if (last_tried_ && std::abs(position - *last_tried_) < min_spacing) {
        continue;
      }
      load(block, i);
      const Centred centred = centre(dosages_);
      const double frequency = centred.mean / 2;
      if (std::min(frequency, 1 - frequency) < min_frequency || centred.sum_of_squares == 0 ||
          static_cast<double>(centred.missing) >
              max_missing * static_cast<double>(samples_.size())) {
        continue;
      }
      last_tried_ = position;
      if (accept_unless_linked(centred.sum_of_squares)) {
        products.add(dosages_, 1 / std::sqrt(2 * frequency * (1 - frequency)));
      }
    }
  }

 private:
  static constexpr Index min_spacing = 5000;
  static constexpr double min_frequency = 0.05;
  static constexpr double max_missing = 0.1;
  static constexpr double max_r2 = 0.2;
  static constexpr std::size_t window = 50;

  void load(const GenotypeBlock& block, Index variant) {
    for (std::size_t j = 0; j < samples_.size(); ++j) {
      const Dosage dosage = block.has_dosages() ? block.dosages(variant, samples_[j])
                                                : to_dosage(block.calls(variant, samples_[j]));
      dosages_[j] =
          dosage == missing_dosage ? std::nan("") : static_cast<double>(dosage) / dosage_per_allele;
    }
  }

  bool accept_unless_linked(double sum_of_squares) {
    std::vector<float> unit(dosages_.size());
    const double scale = 1 / std::sqrt(sum_of_squares);
    std::ranges::transform(dosages_, unit.begin(),
                           [=](double value) { return static_cast<float>(scale * value); });
    if (std::ranges::any_of(recent_, [&](const std::vector<float>& other) {
          return std::pow(dot(unit, other), 2) > max_r2;
        })) {
      return false;
    }
    recent_.push_front(std::move(unit));
    recent_.resize(std::min(recent_.size(), window));
    return true;
  }

  std::vector<Index> samples_;
  std::vector<double> dosages_;
  std::string chromosome_;
  std::optional<Index> last_tried_;
  /// The latest variants picked, centred and of unit length.
  std::deque<std::vector<float>> recent_;
};

bool is_autosome(const std::string& chromosome) {
  const std::string key = chromosome_key(chromosome);
  return key != "X" && key != "Y" && key != "XY" && key != "MT" && !key.starts_with("PAR");
}

}  // namespace

DonorTable expression_components(const Context& context, MatrixView<const double> values,
                                 std::span<const std::string> donors, std::optional<Index> count) {
  const Stage stage(context, "expression_pcs");
  const Index donor_count = std::ssize(donors);
  if (count == 0 || donor_count == 0) {
    return scores({}, 0, 1, donors, "");
  }

  DonorProducts products(context, donor_count);
  std::vector<double> row(donor_count);
  for (Index i = 0; i < values.rows; ++i) {
    std::ranges::copy(values.row(i), row.begin());
    const Centred centred = centre(row);
    constexpr double rounding = 1e-24;
    if (centred.sum_of_squares >
        rounding * centred.mean * centred.mean * static_cast<double>(donor_count)) {
      products.add(row, std::sqrt(static_cast<double>(donor_count - 1) / centred.sum_of_squares));
    }
  }
  const Index rank = std::min(products.rows(), donor_count - 1);
  if (count && (*count < 0 || *count > rank)) {
    fail_input(
        "{} expression PCs were asked for, but {} donors and {} varying genes have only {}. Lower "
        "--expression-pcs",
        *count, donor_count, products.rows(), rank);
  }
  const EigenPairs pairs = products.finish();
  const Index automatic =
      std::min({elbow(std::span(pairs.values).first(rank)), donor_count / 4, products.rows() / 4});
  return scores(pairs, count.value_or(automatic), 1, donors, "expression_PC");
}

DonorTable expression_pcs(const Context& context, const PhenotypeTable& table,
                          std::optional<Index> count) {
  // In alphabetical order, so that rounding does not depend on the order of the file.
  std::vector<std::string> donors = table.donors;
  std::ranges::sort(donors);
  const std::vector<Index> columns = io::match_names(donors, table.donors);
  Matrix<double> values(table.values.rows(), std::ssize(donors));
  for (Index i = 0; i < values.rows(); ++i) {
    std::ranges::transform(columns, &values(i, 0), [&](Index j) { return table.values(i, j); });
  }
  return expression_components(context, values, donors, count);
}

DonorTable genotype_pcs(const Context& context, GenotypeSource& genotypes,
                        std::span<const std::string> donors, Index count) {
  const Stage stage(context, "genotype_pcs");
  // In alphabetical order, so that rounding does not depend on the order of any file.
  const std::unordered_set<std::string_view> wanted(donors.begin(), donors.end());
  const std::vector<std::string>& all = genotypes.samples();
  std::vector<Index> samples;
  for (Index i = 0; i < std::ssize(all); ++i) {
    if (wanted.contains(all[i])) {
      samples.push_back(i);
    }
  }
  std::ranges::sort(samples, {}, [&](Index i) { return std::string_view(all[i]); });
  std::vector<std::string> names;
  for (const Index i : samples) {
    names.push_back(all[i]);
  }
  if (count == 0) {
    return scores({}, 0, 1, names, "");
  }
  if (count < 0 || count >= std::ssize(names)) {
    fail_input("{} genotype PCs need more than the {} donors found in {}. Lower --genotype-pcs",
               count, names.size(), genotypes.name());
  }

  DonorProducts products(context, std::ssize(names));
  VariantPruner pruner(samples);
  for (GenotypeBlock block; genotypes.next(block);) {
    context.throw_if_cancelled();
    if (is_autosome(block.chromosome)) {
      pruner.add_block(block, products);
    }
  }
  genotypes.rewind();
  if (products.rows() < count) {
    fail_input(
        "{} has {} common variants after LD pruning, too few for {} genotype PCs. Lower "
        "--genotype-pcs",
        genotypes.name(), products.rows(), count);
  }
  constexpr Index enough_for_ancestry = 5000;
  context.notice(fmt::format(
      "the genotype PCs come from {} variants{}", products.rows(),
      products.rows() < enough_for_ancestry
          ? ". So few describe local haplotypes more than ancestry, and can absorb true eQTLs"
          : ""));
  return scores(products.finish(), count, 1 / static_cast<double>(products.rows()), names,
                "genotype_PC");
}

}  // namespace cellwarp
