#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/genotypes.hpp"
#include "cellwarp/phenotypes.hpp"

// eQTL mapping. Every function takes several studies, such as cell types, and serves them all from
// each pass over the genotypes. Donors are joined by name. Results are the same for any thread
// count, memory budget and order of donors. Bad input throws InputError.

namespace cellwarp {

/// The phenotypes of one cell type or tissue, and what is known about its donors.
struct EqtlStudy {
  /// Names the study in messages. May be empty.
  std::string name;
  /// Raw counts for the negative-binomial model.
  PhenotypeTable phenotypes;
  /// Without an intercept. May be empty.
  DonorTable covariates;
  /// One more covariate for each phenotype, named by its ID. May be empty.
  DonorTable paired_covariates;
  /// The variables of `map_interaction`.
  DonorTable interactions;
  /// For the negative-binomial model, one variable: the natural log of each donor's library size.
  /// If empty, the sums of the donors' counts are taken.
  DonorTable offsets;
  /// The phenotypes on a scale on which slopes can be compared between studies, such as log2 CPM.
  /// If empty, `phenotypes.values` are taken.
  Matrix<double> comparable_values;
};

/// `EqtlStudy::offsets` from each donor's total count.
DonorTable log_library_sizes(const std::vector<std::string>& donors, std::span<const double> sizes);

enum class EqtlModel { linear, negative_binomial };

struct EqtlOptions {
  /// Only `map_nominal` and `map_cis` take the negative-binomial model.
  EqtlModel model = EqtlModel::linear;
  /// Variants this many bases or fewer from a phenotype are in cis.
  Index window = 1'000'000;
  /// The least minor allele frequency, in the analysed donors.
  double min_maf = 0;

  /// With 0, and always under the negative-binomial model, a gene's p-value comes from ACAT.
  Index permutations = 10'000;
  std::uint64_t seed = 1;
  /// Draws tensorQTL's permutations for `seed`, on the donors in the phenotypes' order, and keeps
  /// the beta approximation even where it fits badly. Genes can then share no work.
  bool tensorqtl_stream = false;
  /// eGenes have a q-value of at most this.
  double fdr = 0.05;
  /// Storey's lambda; 0 gives Benjamini-Hochberg. By default a smoother chooses.
  std::optional<double> qvalue_lambda;

  /// The most independent signals, or SuSiE effects, in a gene.
  int max_signals = 10;
  /// For each conditional test of `map_independent`. By default `permutations`.
  std::optional<Index> signal_permutations;
  /// The least minor allele frequency in each half of the donors, split by the interaction
  /// variable. Ignored with several variables.
  double min_interaction_maf = 0.05;
  /// `map_trans` keeps pairs below this p-value and more than `trans_distance` bases apart.
  double trans_pval = 1e-5;
  Index trans_distance = 5'000'000;
};

/// Whether genes get their p-values from ACAT, not from permutations.
inline bool uses_acat(const EqtlOptions& options) {
  return options.permutations == 0 || options.model == EqtlModel::negative_binomial;
}

/// A p-value, held as its natural logarithm so that it cannot underflow. NaN if undefined.
struct PValue {
  double log = NAN;

  double value() const { return std::exp(log); }
  double log10() const { return log * std::numbers::log10e; }
};

/// A variant, with its frequency among the analysed donors after missing calls get its mean.
struct TestedVariant : Variant {
  /// Of the effect allele, so it can exceed 0.5.
  double af = NAN;
  /// The donors who carry the minor allele, and its copies.
  Index ma_samples = 0;
  Index ma_count = 0;
};

/// The change for each effect allele: in the phenotype's units, or as a natural-log fold change
/// under the negative-binomial model. NaN for a variant that is constant given the covariates.
struct Effect {
  double slope = NAN;
  double slope_se = NAN;
  PValue p;
};

enum class PhenotypeStatus {
  tested,
  /// Tested, but the beta distribution did not fit the permutations, so their count is used.
  beta_misfit,
  no_variants,
  /// Also if the covariates explain it fully.
  constant,
  missing_values,
  no_convergence,
};

std::string_view to_string(PhenotypeStatus status);

/// One phenotype against a run of the variants last given to `PairSink::set_variants`.
struct PhenotypePairs {
  Index phenotype = 0;
  Index first_variant = 0;
  /// Variants x terms. There is one term, or under `map_interaction` the genotype, each variable,
  /// and each of their products.
  Matrix<Effect> effects;
  /// A 95% confidence interval is this many standard errors either side of a slope.
  double interval_multiplier = NAN;
};

/// Receives all cis pairs, by chromosome in the genotypes' order and then by position.
class PairSink {
 public:
  virtual ~PairSink() = default;
  virtual void set_variants(Index study, const std::string& chromosome,
                            std::span<const TestedVariant> variants) = 0;
  virtual void write(std::span<const PhenotypePairs> pairs) = 0;
};

/// Tests every phenotype against every variant in its cis window.
void map_nominal(const Context& context, GenotypeSource& genotypes,
                 std::span<const EqtlStudy> studies, const EqtlOptions& options, PairSink& sink);

/// A gene, or a group of phenotypes, at its best variant.
struct CisGene {
  bool is_tested() const {
    return status == PhenotypeStatus::tested || status == PhenotypeStatus::beta_misfit;
  }

  /// Of a group, the phenotype with the best association.
  Index phenotype = 0;
  Index group_size = 1;
  PhenotypeStatus status = PhenotypeStatus::no_variants;
  Index variant_count = 0;

  /// As the genotypes spell it.
  std::string chromosome;
  TestedVariant lead;
  Effect effect;
  /// The 95% confidence interval of the slope.
  double ci_low = NAN;
  double ci_high = NAN;
  /// Under the negative-binomial model.
  double dispersion = NAN;

  double beta_shape1 = NAN;
  double beta_shape2 = NAN;
  double true_df = NAN;
  PValue p_true_df;
  double pval_perm = NAN;
  /// The gene's p-value, corrected for its variants: by the beta approximation, or by ACAT.
  PValue p;

  double qval = NAN;
  bool is_egene = false;
  /// An eGene's pairs below this nominal p-value are significant.
  double nominal_threshold = NAN;
};

/// One of a gene's conditionally independent associations, given the others.
struct IndependentSignal : CisGene {
  int rank = 1;
};

struct CredibleVariant {
  Index phenotype = 0;
  /// The SuSiE effect whose 95% credible set holds the variant, from 1.
  int set = 1;
  std::string chromosome;
  TestedVariant variant;
  /// The posterior inclusion probability.
  double pip = NAN;
  /// Of the variant alone.
  Effect effect;
  /// As in `PhenotypePairs`.
  double interval_multiplier = NAN;
};

struct StudyResult {
  Index donors = 0;
  double df = NAN;
  /// In the order of the phenotypes, tested or not.
  std::vector<CisGene> genes;
  std::vector<IndependentSignal> signals;
  std::vector<CredibleVariant> credible_variants;
};

/// Whether the lead variant of an eGene has the same slope in all studies.
struct EffectDifference {
  /// Where it is the lead: `studies[study].genes[gene]`.
  Index study = 0;
  Index gene = 0;
  /// On the comparable scale, for each study; NaN where the pair cannot be fitted.
  std::vector<Effect> effects;
  Index studies_compared = 0;
  PValue p_nominal;
  /// Allows for the pair having been picked because it is significant in `study`.
  PValue p;
  double fdr = NAN;
};

struct CisResult {
  std::vector<StudyResult> studies;
  /// Empty with one study.
  std::vector<EffectDifference> differences;
};

/// Finds each gene's lead variant, p-value and q-value.
CisResult map_cis(const Context& context, GenotypeSource& genotypes,
                  std::span<const EqtlStudy> studies, const EqtlOptions& options = {});

/// `map_cis`, then a second pass that fills `signals` by forward and backward stepwise regression.
CisResult map_independent(const Context& context, GenotypeSource& genotypes,
                          std::span<const EqtlStudy> studies, const EqtlOptions& options = {});

/// `map_cis`, then a second pass that fills `credible_variants` by SuSiE.
CisResult fine_map(const Context& context, GenotypeSource& genotypes,
                   std::span<const EqtlStudy> studies, const EqtlOptions& options = {});

/// A phenotype at its strongest interaction.
struct InteractionResult {
  Index phenotype = 0;
  PhenotypeStatus status = PhenotypeStatus::no_variants;
  std::string chromosome;
  TestedVariant lead;
  /// The terms of `PhenotypePairs::effects`.
  std::vector<Effect> effects;
  double interval_multiplier = NAN;
  /// The effective number of variants, by eigenMT.
  Index effective_tests = 0;
  /// The smallest interaction p-value times the effective tests and the number of variables.
  PValue p;
  double fdr = NAN;
};

/// Fits genotype, variables and their products for every cis pair. Returns, for each study, a row
/// for each phenotype.
std::vector<std::vector<InteractionResult>> map_interaction(const Context& context,
                                                            GenotypeSource& genotypes,
                                                            std::span<const EqtlStudy> studies,
                                                            const EqtlOptions& options,
                                                            PairSink& sink);

struct TransPair {
  Index phenotype = 0;
  /// Valid during the call that receives it.
  const TestedVariant* variant = nullptr;
  Effect effect;
  double r2 = NAN;
  /// As in `PhenotypePairs`.
  double interval_multiplier = NAN;
};

/// Receives distant pairs, in the order of the variants.
class TransSink {
 public:
  virtual ~TransSink() = default;
  virtual void write(Index study, const std::string& chromosome,
                     std::span<const TransPair> pairs) = 0;
};

/// Tests every phenotype against every variant.
void map_trans(const Context& context, GenotypeSource& genotypes,
               std::span<const EqtlStudy> studies, const EqtlOptions& options, TransSink& sink);

}  // namespace cellwarp
