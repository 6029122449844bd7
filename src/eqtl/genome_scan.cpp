#include "eqtl/genome_scan.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "eqtl/variant_store.hpp"
#include "io/name_join.hpp"

namespace cellwarp::eqtl {
namespace {

constexpr Index max_unwindowed_variants = Index{1} << 12;
constexpr Index longest_window = Index{1} << 40;

void check_options(const EqtlOptions& options) {
  const auto require = [](bool holds, const char* rule) {
    if (!holds) {
      throw InputError(rule);
    }
  };
  const auto is_maf = [](double value) { return value >= 0 && value <= 0.5; };
  const auto is_distance = [](Index bases) { return bases >= 0 && bases <= longest_window; };
  const auto is_enough = [](Index permutations) {
    return permutations >= 10 && permutations <= 10'000'000;
  };
  const double lambda = options.qvalue_lambda.value_or(0);
  require(is_distance(options.window) && is_distance(options.trans_distance),
          "a window must be from 0 to 2^40 bases");
  require(is_maf(options.min_maf) && is_maf(options.min_interaction_maf),
          "a minor allele frequency must be from 0 to 0.5");
  require((options.permutations == 0 || is_enough(options.permutations)) &&
              is_enough(options.signal_permutations.value_or(10)),
          "permutations must be from 10 to 10,000,000, or 0 for ACAT");
  require(options.fdr > 0 && options.fdr <= 1, "the FDR must be above 0 and at most 1");
  require(lambda >= 0 && lambda < 1, "the q-value lambda must be at least 0 and below 1");
  require(options.max_signals >= 1, "the most signals in a gene must be at least 1");
  require(options.trans_pval > 0 && options.trans_pval <= 1,
          "the trans p-value threshold must be above 0 and at most 1");
  require(!options.tensorqtl_stream || options.seed <= std::numeric_limits<std::uint32_t>::max(),
          "tensorQTL's stream needs a seed below 2^32");
}

template <class Code>
void keep_columns(const Context& context, Matrix<Code>& values, std::span<const Index> columns) {
  if (values.empty() || values.cols() == std::ssize(columns)) {
    return;
  }
  Matrix<Code> kept(values.rows(), std::ssize(columns));
  parallel_ranges(context, values.rows(), 256, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      const Code* stored = &values(row, 0);
      std::ranges::transform(columns, &kept(row, 0), [=](Index column) { return stored[column]; });
    }
  });
  values = std::move(kept);
}

}  // namespace

GenomeScan::GenomeScan(const Context& context, GenotypeSource& genotypes,
                       std::span<const EqtlStudy> studies, const EqtlOptions& options,
                       Grouping grouping)
    : context_(context), genotypes_(genotypes), options_(options), counted_(studies.size(), -1) {
  check_options(options);
  if (studies.empty()) {
    fail_input("there are no phenotypes to map");
  }
  const Stage stage(context, "prepare");
  std::set<Index> used;
  for (const EqtlStudy& study : studies) {
    cohorts_.emplace_back(context, study, genotypes, options, grouping);
    columns_.push_back(io::match_names(cohorts_.back().donors(), genotypes.samples()));
    used.insert(columns_.back().begin(), columns_.back().end());
  }
  samples_.assign(used.begin(), used.end());
  for (std::vector<Index>& columns : columns_) {
    for (Index& column : columns) {
      column = std::ranges::lower_bound(samples_, column) - samples_.begin();
    }
  }
  report_unused_samples();
}

void GenomeScan::report_unused_samples() const {
  std::vector<std::string> unused;
  for (const auto [sample, name] : std::views::enumerate(genotypes_.samples())) {
    if (!std::ranges::binary_search(samples_, sample)) {
      unused.push_back(name);
    }
  }
  if (!unused.empty()) {
    context_.count_dropped("genotyped_samples_not_analysed", std::ssize(unused));
    context_.notice(fmt::format("{} samples of {} are not analysed: {}", unused.size(),
                                genotypes_.name(), list_some(unused, 5)));
  }
}

bool GenomeScan::read(GenotypeBlock& block) {
  context_.throw_if_cancelled();
  if (!genotypes_.next(block)) {
    return false;
  }
  keep_columns(context_, block.calls, samples_);
  keep_columns(context_, block.dosages, samples_);
  return true;
}

void GenomeScan::report_source() {
  if (!std::exchange(is_first_pass_, false)) {
    return;
  }
  const GenotypeReport report = genotypes_.report();
  if (report.records_with_dosages > 0) {
    context_.notice(fmt::format("used dosages for {} of {} genotype records",
                                report.records_with_dosages, report.records));
  }
  if (report.multiallelic > 0) {
    context_.notice(
        fmt::format("{} genotype records have several ALT alleles", report.multiallelic));
  }
  for (const auto& [kind, count] : {std::pair{"variants_failed_filter", report.failed_filter},
                                    {"variants_low_imputation_r2", report.low_imputation_r2}}) {
    if (count > 0) {
      context_.count_dropped(kind, count);
    }
  }
}

void GenomeScan::scan_variants(const std::string& stage_name, const Visitor& visit) {
  genotypes_.rewind();
  const Stage stage(context_, stage_name);
  VariantStore store(std::ssize(samples_), context_.memory_available());
  const auto flush = [&] {
    visit({store.chromosome(), store.variants(), {}});
    store.clear();
  };
  Index ordinal = 0;
  for (GenotypeBlock block; read(block);) {
    if (store.size() > 0 &&
        (block.chromosome != store.chromosome() ||
         store.size() >= std::min(store.batch_size(), max_unwindowed_variants))) {
      flush();
    }
    const Index first_ordinal = std::exchange(ordinal, ordinal + std::ssize(block.variants));
    store.append(std::move(block), first_ordinal);
  }
  if (ordinal == 0) {
    fail_input("{} has no variants that pass the filters", genotypes_.name());
  }
  flush();
  report_source();
}

VariantPanel GenomeScan::panel(const Batch& batch, Index cohort) {
  std::vector<StoredVariant> needed;
  auto next = batch.variants.begin();
  for (const Index number : batch.units.empty() ? std::vector<Index>() : batch.units[cohort]) {
    const TestUnit& unit = cohorts_[cohort].units()[number];
    for (; next != batch.variants.end() && next->variant->position <= unit.end + options_.window;
         ++next) {
      if (next->variant->position >= unit.start - options_.window) {
        needed.push_back(*next);
      }
    }
  }
  VariantPanel panel(context_, batch.units.empty() ? batch.variants : needed, columns_[cohort]);

  std::vector<char> is_common(panel.size());
  Index newly_dropped = 0;
  for (Index v = 0; v < panel.size(); ++v) {
    is_common[v] = reaches_maf(panel.variants()[v].af, options_.min_maf) ? 1 : 0;
    if (is_common[v] == 0 && panel.ordinal(v) > counted_[cohort]) {
      counted_[cohort] = panel.ordinal(v);
      ++newly_dropped;
    }
  }
  if (newly_dropped > 0) {
    context_.count_dropped("variants_below_maf", newly_dropped);
  }
  panel.keep(is_common);
  return panel;
}

std::vector<UnitWindow> GenomeScan::windows(const Batch& batch, Index cohort,
                                            const VariantPanel& panel) const {
  std::vector<UnitWindow> found;
  for (const Index number : batch.units[cohort]) {
    const TestUnit& unit = cohorts_[cohort].units()[number];
    const VariantRange range =
        panel.between(unit.start - options_.window, unit.end + options_.window);
    if (range.size() > 0) {
      found.push_back({number, range});
    }
  }
  return found;
}

void GenomeScan::for_each_cohort(const Batch& batch, const CohortVisitor& visit) {
  for (Index cohort = 0; cohort < std::ssize(cohorts_); ++cohort) {
    const VariantPanel variants = panel(batch, cohort);
    const std::vector<UnitWindow> found = windows(batch, cohort, variants);
    if (!found.empty()) {
      visit(cohort, variants, found);
    }
  }
}

void GenomeScan::report_tested(Index units) const {
  if (units == 0) {
    fail_input(
        "{}: no pair could be tested, because every variant in cis is constant, missing or too "
        "rare in the analysed donors. Check the frequency filters, and that the file has GT or DS",
        genotypes_.name());
  }
  Index untested = -units;
  for (const Cohort& cohort : cohorts_) {
    untested += std::ranges::count(cohort.units(), PhenotypeStatus::tested, &TestUnit::status);
  }
  if (untested > 0) {
    context_.count_dropped("phenotypes_without_a_test", untested);
  }
}

}  // namespace cellwarp::eqtl
