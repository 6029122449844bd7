// RNA counts: negative binomial, with a mean that is the product of the cell's depth and the
// effects of its donor, its type and its module activities.

#include <algorithm>

#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "simulate/draws.hpp"

namespace cellwarp {
namespace {

using namespace simulate;

constexpr double depth_log_sd = 0.35;
constexpr double donor_log_sd = 0.15;
constexpr double module_log_sd = 0.8;

struct Cell {
  Index donor;
  Index type;
  float depth;
  /// Goes on with the module activities, and then the noise in the latent space.
  Random random;
};

Cell draw_cell(const StudyDesign& design, Index number) {
  Random random = stream(design, Draw::rna_cell, number);
  const Index donor = pick(random, design.donors);
  const Index type = pick(random, design.cell_types);
  const auto depth = static_cast<float>(fluctuation(random, depth_log_sd));
  return {donor, type, depth, random};
}

/// With size 2, the negative binomial's chance of zero needs no exponential.
template <class T>
T chance_of_zero(T mean) {
  const T root = 1 + mean / 2;
  return 1 / (root * root);
}

/// The count whose cumulative probability first reaches `uniform`.
float invert_negative_binomial(double mean, double uniform) {
  const double ratio = mean / (2 + mean);
  double tail_power = ratio * ratio;
  double count = 1;
  // P(X > k) is ratio^(k + 1) * (1 + (k + 1) * (1 - ratio)).
  for (; tail_power * (1 + (count + 1) * (1 - ratio)) > 1 - uniform; ++count) {
    tail_power *= ratio;
  }
  return static_cast<float>(count);
}

/// The factor on the abundances that gives the wanted share of non-zero counts.
double scale_for_density(const std::vector<double>& abundance, double density) {
  double low = 1e-9;
  double high = 1e6;
  for (int step = 0; step < 32; ++step) {
    const double middle = std::sqrt(low * high);
    double detected = 0;
    for (const double value : abundance) {
      detected += 1 - chance_of_zero(middle * value);
    }
    (detected < density * static_cast<double>(abundance.size()) ? low : high) = middle;
  }
  return low;
}

struct RnaSampler {
  struct TypeEffect {
    Index gene;
    /// For each donor.
    std::vector<float> factors;
  };

  StudyDesign design;
  /// Donors x genes.
  Matrix<float> donor_means;
  std::vector<std::vector<Index>> module_genes;
  std::vector<std::vector<TypeEffect>> type_effects;

  void operator()(Index number, SparseMatrix& matrix, Array<float>& scratch) const {
    const Index genes = design.genes;
    const Index padded = round_up(genes, 2);
    scratch.resize(3 * padded);
    float* const means = scratch.data();
    float* const uniforms = means + padded;
    float* const zero_chances = uniforms + padded;
    fill_means(draw_cell(design, number), means);
    fill_uniforms(stream(design, Draw::rna_counts, number), uniforms, padded);
    for (Index gene = 0; gene < genes; ++gene) {
      zero_chances[gene] = chance_of_zero(means[gene]);
    }

    // Every gene is written, and the next one overwrites it if its count is zero.
    const Index start = std::ssize(matrix.indices);
    matrix.indices.resize(start + genes);
    std::int32_t* const detected = matrix.indices.data() + start;
    Index count = 0;
    for (std::int32_t gene = 0; gene < genes; ++gene) {
      detected[count] = gene;
      count += uniforms[gene] > zero_chances[gene] ? 1 : 0;
    }
    matrix.indices.resize(start + count);
    for (const std::int32_t gene : std::span(detected, count)) {
      matrix.values.push_back(invert_negative_binomial(means[gene], uniforms[gene]));
    }
  }

  void fill_means(Cell cell, float* means) const {
    std::ranges::transform(donor_means.row(cell.donor), means,
                           [depth = cell.depth](float mean) { return depth * mean; });
    for (const std::vector<Index>& genes : module_genes) {
      const auto factor = static_cast<float>(fluctuation(cell.random, module_log_sd));
      for (const Index gene : genes) {
        means[gene] *= factor;
      }
    }
    for (const TypeEffect& effect : type_effects[cell.type]) {
      means[effect.gene] *= effect.factors[cell.donor];
    }
  }

  /// Two values below 1 from each draw.
  static void fill_uniforms(Random random, float* uniforms, Index count) {
    for (Index i = 0; i < count; i += 2) {
      const std::uint64_t bits = random.bits();
      uniforms[i] = static_cast<float>(static_cast<std::int32_t>(bits & 0xffffff)) * 0x1p-24F;
      uniforms[i + 1] = static_cast<float>(static_cast<std::int32_t>(bits >> 40)) * 0x1p-24F;
    }
  }
};

/// The causal variant's effect on each donor, relative to a heterozygote.
std::vector<float> allele_factors(const SimulatedStudy& study, const GeneTruth& truth) {
  Matrix<std::uint8_t> calls(1, study.design().donors);
  study.genotypes(truth.causal_variant, calls.view());
  std::vector<float> factors;
  for (const int call : calls.values()) {
    factors.push_back(static_cast<float>(std::exp(truth.allele_effect * (call - 1))));
  }
  return factors;
}

void add_planted_effects(const SimulatedStudy& study, RnaSampler& sampler) {
  for (Index gene = 0; gene < sampler.design.genes; ++gene) {
    const GeneTruth& truth = study.truth()[gene];
    if (truth.module != GeneTruth::none) {
      sampler.module_genes[truth.module].push_back(gene);
    }
    if (truth.marked_type != GeneTruth::none) {
      sampler.type_effects[truth.marked_type].push_back(
          {gene, std::vector(sampler.design.donors, SimulatedStudy::marker_fold_change)});
    }
    if (truth.causal_variant == GeneTruth::none) {
      continue;
    }
    std::vector<float> factors = allele_factors(study, truth);
    if (truth.eqtl_type != GeneTruth::none) {
      sampler.type_effects[truth.eqtl_type].push_back({gene, std::move(factors)});
      continue;
    }
    for (Index donor = 0; donor < sampler.design.donors; ++donor) {
      sampler.donor_means(donor, gene) *= factors[donor];
    }
  }
}

Matrix<float> draw_donor_means(const Context& context, const SimulatedStudy& study,
                               const std::vector<double>& abundance) {
  const StudyDesign& design = study.design();
  const double scale = scale_for_density(abundance, design.density);
  Matrix<float> means(design.donors, design.genes);
  parallel_for(context, design.donors, [&](Index donor, int) {
    Random random = stream(design, Draw::donor_expression, donor);
    for (Index gene = 0; gene < design.genes; ++gene) {
      const double condition = is_case(donor) ? std::exp(study.truth()[gene].case_effect) : 1;
      means(donor, gene) = static_cast<float>(scale * abundance[gene] * condition *
                                              fluctuation(random, donor_log_sd));
    }
  });
  return means;
}

/// The first dimensions are the module activities. In the others each type is a cloud whose
/// spread falls from one dimension to the next, as it does along principal components.
Matrix<float> draw_latent(const Context& context, const StudyDesign& design) {
  constexpr double activity_scale = 2;
  constexpr double centre_scale = 4;
  const Index dimensions = design.latent_dimensions;
  Matrix<double> centres(design.cell_types, dimensions);
  Random random = stream(design, Draw::type_centre);
  std::ranges::generate(centres.values(), [&] { return centre_scale * random.normal(); });

  Matrix<float> latent(design.cells, dimensions);
  parallel_ranges(context, design.cells, 1024, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      Cell cell = draw_cell(design, i);
      for (Index j = 0; j < design.modules; ++j) {
        latent(i, j) = static_cast<float>(activity_scale * cell.random.normal());
      }
      for (Index j = design.modules; j < dimensions; ++j) {
        const double spread = 2 / std::sqrt(static_cast<double>(j - design.modules + 2));
        latent(i, j) = static_cast<float>(spread * (centres(cell.type, j) + cell.random.normal()));
      }
    }
  });
  return latent;
}

}  // namespace

SimulatedCells SimulatedStudy::rna(const Context& context) const {
  const Stage stage(context, "simulate");
  Factor donors{.levels = donors_};
  Factor types{.levels = cell_types_};
  for (Index i = 0; i < design_.cells; ++i) {
    const Cell cell = draw_cell(design_, i);
    donors.codes.push_back(static_cast<std::int32_t>(cell.donor));
    types.codes.push_back(static_cast<std::int32_t>(cell.type));
  }
  const std::vector<Index> donor_rows(donors.codes.begin(), donors.codes.end());
  std::vector<Column> columns = {Column("donor", std::move(donors)),
                                 Column("cell_type", std::move(types))};
  for (const Column& column : donor_columns_) {
    columns.push_back(column.select(donor_rows));
  }

  RnaSampler sampler{design_, draw_donor_means(context, *this, abundance_)};
  sampler.module_genes.resize(design_.modules);
  sampler.type_effects.resize(design_.cell_types);
  add_planted_effects(*this, sampler);
  const auto entries_per_cell =
      static_cast<Index>(design_.density * static_cast<double>(design_.genes));
  return {numbered("cell", design_.cells), std::move(columns), draw_latent(context, design_),
          sampled_counts(design_.cells, design_.genes, entries_per_cell, std::move(sampler))};
}

}  // namespace cellwarp
