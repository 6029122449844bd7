#pragma once

#include <functional>
#include <span>
#include <vector>

#include "cellwarp/eqtl.hpp"
#include "eqtl/cohort.hpp"
#include "eqtl/variant_panel.hpp"

namespace cellwarp::eqtl {

/// A run of one chromosome's variants, and the units whose whole cis windows lie in it.
struct Batch {
  std::string chromosome;
  std::vector<StoredVariant> variants;
  /// For each cohort, in the order of their windows.
  std::vector<std::vector<Index>> units;
};

struct UnitWindow {
  Index unit;
  VariantRange variants;
};

/// Streams the genotypes past several cohorts. Only a batch is held at a time; its size follows the
/// memory budget, and no result depends on it.
class GenomeScan {
 public:
  using Selection = std::function<bool(Index cohort, Index unit)>;
  using Visitor = std::function<void(const Batch&)>;
  using CohortVisitor =
      std::function<void(Index cohort, const VariantPanel&, std::span<const UnitWindow>)>;

  /// Checks the options and joins the donors.
  GenomeScan(const Context& context, GenotypeSource& genotypes, std::span<const EqtlStudy> studies,
             const EqtlOptions& options, Grouping grouping);

  const Context& context() const { return context_; }
  const EqtlOptions& options() const { return options_; }
  const std::vector<Cohort>& cohorts() const { return cohorts_; }
  /// Where a cohort's donors are in the stored rows.
  std::span<const Index> columns(Index cohort) const { return columns_[cohort]; }

  /// One pass that visits each selected unit that can be fitted once, unless its chromosome has no
  /// genotypes. Throws InputError if the variants are not sorted, or if no window holds any.
  void scan_windows(const std::string& stage, const Visitor& visit,
                    const Selection& is_selected = {});

  /// One pass that visits every variant once, in batches without units.
  void scan_variants(const std::string& stage, const Visitor& visit);

  /// The variants of a batch that a cohort needs and that pass the frequency filter.
  VariantPanel panel(const Batch& batch, Index cohort);

  /// The batch's units that have variants in `panel`.
  std::vector<UnitWindow> windows(const Batch& batch, Index cohort,
                                  const VariantPanel& panel) const;

  /// Visits each cohort that has variants in some window of the batch.
  void for_each_cohort(const Batch& batch, const CohortVisitor& visit);

  /// Moves the progress of `scan_windows` on, ahead of the end of the batch. Repeats do nothing.
  void mark_done(Index cohort, Index unit) const;

  /// Counts the other units as dropped. Throws InputError if there are none but those.
  void report_tested(Index units) const;

 private:
  class WindowPass;

  void report_unused_samples() const;
  bool read(GenotypeBlock& block);
  void report_source();

  const Context& context_;
  GenotypeSource& genotypes_;
  EqtlOptions options_;
  std::vector<Cohort> cohorts_;
  /// The samples that any cohort uses, in the source's order.
  std::vector<Index> samples_;
  std::vector<std::vector<Index>> columns_;
  /// For each cohort, the ordinal up to which rare variants have been counted.
  std::vector<Index> counted_;
  bool is_first_pass_ = true;
  /// The pass in hand, if any.
  WindowPass* pass_ = nullptr;
};

}  // namespace cellwarp::eqtl
