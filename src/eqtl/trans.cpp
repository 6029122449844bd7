#include <algorithm>
#include <bit>

#include "cellwarp/genome.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "eqtl/models.hpp"

namespace cellwarp {
namespace eqtl {
namespace {

/// One cohort's phenotypes against every variant. The device screens the pairs, and the few that
/// may pass are computed again in float64.
class TransScan {
 public:
  TransScan(const GenomeScan& scan, const Cohort& cohort)
      : context_(scan.context()),
        options_(scan.options()),
        cohort_(cohort),
        test_(static_cast<double>(cohort.size() - cohort.basis().rank() - 1)) {
    for (const TestUnit& unit : cohort.units()) {
      for (const Index phenotype : unit.phenotypes) {
        phenotypes_.push_back(phenotype);
        chromosome_numbers_.push_back(chromosomes_.add(cohort.phenotype(phenotype).chromosome));
      }
    }
    units_ = Matrix<float>(std::ssize(phenotypes_), cohort.size());
    squares_.resize(phenotypes_.size());
    parallel_for(context_, units_.rows(), [&](Index j, int) {
      std::vector<double> values = cohort.values(phenotypes_[j]);
      squares_[j] = cohort.basis().project_out(values);
      std::ranges::transform(values, &units_(j, 0),
                             [length = std::sqrt(squares_[j])](double value) {
                               return static_cast<float>(value / length);
                             });
    });
    device_units_ = DeviceInput<float>(context_.backend(), units_);
    const double t = test_.critical_value(options_.trans_pval);
    min_correlation_ = static_cast<float>(1 / std::sqrt(1 + test_.df() / (t * t)));
  }

  void scan(const VariantPanel& panel, const std::string& chromosome,
            const std::function<void(std::span<const TransPair>)>& write) const {
    const AdjustedVariants variants(context_, panel, {0, panel.size()}, cohort_.basis());
    const Matrix<std::uint32_t> hits = screen(variants);
    const std::optional<Index> number = chromosomes_.find(chromosome);

    // A loose threshold can pass nearly every pair, so they are handed on in bounded runs.
    constexpr Index pairs_per_run = Index{1} << 17;
    std::vector<Index> candidates(panel.size());
    for (Index word = 0; word < hits.rows(); ++word) {
      for (Index v = 0; v < panel.size(); ++v) {
        candidates[v] += std::popcount(hits(word, v));
      }
    }
    for (Index next = 0; next < panel.size();) {
      std::vector<Index> run;
      for (Index total = 0; next < panel.size() && total < pairs_per_run; ++next) {
        total += candidates[next];
        if (candidates[next] > 0) {
          run.push_back(next);
        }
      }
      std::vector<std::vector<TransPair>> found(run.size());
      parallel_for(context_, std::ssize(run),
                   [&](Index i, int) { found[i] = confirm(variants, run[i], hits, number); });
      std::vector<TransPair> pairs;
      for (const std::vector<TransPair>& some : found) {
        pairs.insert(pairs.end(), some.begin(), some.end());
      }
      write(pairs);
    }
  }

 private:
  Matrix<std::uint32_t> screen(const AdjustedVariants& variants) const {
    Backend& backend = context_.backend();
    Matrix<std::uint32_t> hits(ceil_div(units_.rows(), AssociationPrimitives::hits_per_word),
                               variants.range().size());
    const std::vector<float> scales = variants.scales();
    const DeviceInput<float> device_scales(backend, scales);
    const DeviceOutput<std::uint32_t> output(backend, hits.view());
    backend.primitives<AssociationPrimitives>().screen_pairs(
        {variants.panel().on_device(), device_scales.span()}, device_units_.matrix(),
        min_correlation_, output.matrix());
    output.fetch();
    return hits;
  }

  bool is_near(Index j, std::optional<Index> chromosome, Index position) const {
    const Phenotype& phenotype = cohort_.phenotype(phenotypes_[j]);
    return chromosome == chromosome_numbers_[j] &&
           position >= phenotype.start - options_.trans_distance &&
           position <= phenotype.end + options_.trans_distance;
  }

  std::vector<TransPair> confirm(const AdjustedVariants& variants, Index v,
                                 const Matrix<std::uint32_t>& hits,
                                 std::optional<Index> chromosome) const {
    const TestedVariant& variant = variants.panel().variants()[v];
    std::vector<double> residual;
    std::vector<TransPair> pairs;
    for (Index word = 0; word < hits.rows(); ++word) {
      for (std::uint32_t bits = hits(word, v); bits != 0; bits &= bits - 1) {
        const Index j = word * AssociationPrimitives::hits_per_word + std::countr_zero(bits);
        if (is_near(j, chromosome, variant.position)) {
          continue;
        }
        if (residual.empty()) {
          residual = variants.residual(v);
        }
        const double product = dot(residual, cohort_.values(phenotypes_[j]));
        const Effect effect = linear_effect(product, variants.squares(v), squares_[j], test_);
        if (effect.p.log < std::log(options_.trans_pval)) {
          pairs.push_back({phenotypes_[j], &variant, effect, effect.slope * product / squares_[j],
                           test_.interval_multiplier()});
        }
      }
    }
    return pairs;
  }

  const Context& context_;
  const EqtlOptions& options_;
  const Cohort& cohort_;
  stats::StudentT test_;
  std::vector<Index> phenotypes_;
  ChromosomeIndex chromosomes_;
  std::vector<Index> chromosome_numbers_;
  /// The phenotypes with the covariates projected out, at unit length, and their lengths before.
  Matrix<float> units_;
  std::vector<double> squares_;
  DeviceInput<float> device_units_;
  float min_correlation_ = 0;
};

}  // namespace
}  // namespace eqtl

void map_trans(const Context& context, GenotypeSource& genotypes,
               std::span<const EqtlStudy> studies, const EqtlOptions& options, TransSink& sink) {
  using namespace eqtl;
  require_linear(options, "trans");
  GenomeScan scan(context, genotypes, studies, options, Grouping::by_phenotype);
  require_shared_covariates(scan, "mode trans");
  const Stage stage(context, "trans");
  std::vector<std::unique_ptr<TransScan>> scans;
  for (const Cohort& cohort : scan.cohorts()) {
    scans.push_back(std::make_unique<TransScan>(scan, cohort));
  }
  scan.scan_variants("trans", [&](const Batch& batch) {
    for (Index cohort = 0; cohort < std::ssize(scans); ++cohort) {
      if (const VariantPanel panel = scan.panel(batch, cohort); panel.size() > 0) {
        scans[cohort]->scan(panel, batch.chromosome, [&](std::span<const TransPair> pairs) {
          sink.write(cohort, batch.chromosome, pairs);
        });
      }
    }
  });
}

}  // namespace cellwarp
