#include <algorithm>
#include <limits>
#include <set>

#include "cellwarp/genome.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "eqtl/genome_scan.hpp"
#include "eqtl/variant_store.hpp"

namespace cellwarp::eqtl {
namespace {

/// A unit's cis window, by position.
struct Target {
  Index first;
  Index last;
  Index cohort;
  Index unit;

  auto operator<=>(const Target&) const = default;
};

}  // namespace

/// Slides along each chromosome, and hands over the windows that have been read to their end.
class GenomeScan::WindowPass {
 public:
  WindowPass(GenomeScan& scan, const Selection& is_selected)
      : scan_(scan), store_(std::ssize(scan.samples_), scan.context_.memory_available()) {
    const Index window = scan.options_.window;
    for (Index c = 0; c < std::ssize(scan.cohorts_); ++c) {
      const Cohort& cohort = scan.cohorts_[c];
      is_done_.emplace_back(cohort.units().size());
      for (Index u = 0; u < std::ssize(cohort.units()); ++u) {
        const TestUnit& unit = cohort.units()[u];
        if (!unit.phenotypes.empty() && (!is_selected || is_selected(c, u))) {
          const Index number = chromosomes_.add(cohort.phenotype(unit.first_phenotype).chromosome);
          targets_.resize(chromosomes_.names().size());
          targets_[number].push_back({unit.start - window, unit.end + window, c, u});
          ++target_count_;
        }
      }
    }
    std::ranges::for_each(targets_, [](std::vector<Target>& list) { std::ranges::sort(list); });
  }

  WindowPass(const WindowPass&) = delete;
  WindowPass& operator=(const WindowPass&) = delete;
  ~WindowPass() { scan_.pass_ = nullptr; }

  void mark_done(Index cohort, Index unit) {
    if (!is_done_[cohort][unit]) {
      is_done_[cohort][unit] = true;
      stage_->advance();
    }
  }

  void run(const std::string& stage_name, const Visitor& visit) {
    if (target_count_ == 0) {
      return;
    }
    scan_.pass_ = this;
    stage_.emplace(scan_.context_, stage_name, target_count_);
    Index ordinal = 0;
    Index carried_over = 0;
    for (GenotypeBlock block; scan_.read(block);) {
      if (seen_.empty() || block.chromosome != seen_.back()) {
        flush(std::numeric_limits<Index>::max(), visit);
        begin_chromosome(block.chromosome);
        carried_over = 0;
      }
      check_order(block);
      const Index first_ordinal = std::exchange(ordinal, ordinal + std::ssize(block.variants));
      if (is_needed(block)) {
        store_.append(std::move(block), first_ordinal);
      }
      if (store_.size() > std::max(store_.batch_size(), carried_over + store_.batch_size() / 4)) {
        flush(last_position_, visit);
        carried_over = store_.size();
        check_memory();
      }
    }
    flush(std::numeric_limits<Index>::max(), visit);
    check_overlap();
  }

 private:
  void begin_chromosome(const std::string& name) {
    const std::optional<Index> number = chromosomes_.find(name);
    if (number && !started_.insert(*number).second) {
      fail_input("{}: chromosome {} comes in two parts. Sort the variants, as with bcftools sort",
                 scan_.genotypes_.name(), in_quotes(name));
    }
    if (number && chromosomes_.names()[*number] != name && scan_.is_first_pass_ &&
        !std::exchange(has_noted_spelling_, true)) {
      scan_.context_.notice(
          fmt::format("matched chromosome {} of the genotypes to {} of the phenotypes",
                      in_quotes(name), in_quotes(chromosomes_.names()[*number])));
    }
    seen_.push_back(name);
    pending_ = number ? std::span(targets_[*number]) : std::span<Target>();
    is_analysed_ = number.has_value();
    last_position_ = std::numeric_limits<Index>::min();
  }

  void check_order(const GenotypeBlock& block) {
    for (const Variant& variant : block.variants) {
      if (is_analysed_ && variant.position < last_position_) {
        fail_input(
            "{}: variant {} at {}:{} follows position {}. Sort the variants, as with bcftools sort",
            scan_.genotypes_.name(), in_quotes(variant.id), block.chromosome, variant.position,
            last_position_);
      }
      last_position_ = variant.position;
    }
  }

  bool is_needed(const GenotypeBlock& block) {
    for (const Target& target : pending_) {
      if (target.first > last_position_) {
        break;
      }
      const auto first =
          std::ranges::lower_bound(block.variants, target.first, {}, &Variant::position);
      if (first->position <= target.last) {
        has_cis_variant_ = true;
        return true;
      }
    }
    return false;
  }

  /// Visits the leading targets whose windows end before `position`.
  void flush(Index position, const Visitor& visit) {
    Batch batch = {.units = std::vector<std::vector<Index>>(scan_.cohorts_.size())};
    Index count = 0;
    for (; count < std::ssize(pending_) && pending_[count].last < position; ++count) {
      batch.units[pending_[count].cohort].push_back(pending_[count].unit);
    }
    if (count > 0 && store_.size() > 0) {
      batch.chromosome = store_.chromosome();
      batch.variants = store_.variants();
      visit(batch);
    }
    for (const Target& target : pending_.first(count)) {
      mark_done(target.cohort, target.unit);
    }
    pending_ = pending_.subspan(count);
    store_.drop_before(pending_.empty() ? std::numeric_limits<Index>::max() : pending_[0].first);
  }

  void check_memory() const {
    const Index bytes = store_.size() * store_.bytes_per_variant();
    if (bytes > store_.budget()) {
      fail_input(
          "the cis window from {}:{} needs over {} for its variants, and {} of the memory budget "
          "is left. Raise --memory or narrow --window",
          seen_.back(), std::max<Index>(1, pending_[0].first), format_bytes(bytes),
          format_bytes(store_.budget()));
    }
  }

  void check_overlap() const {
    const std::string name = scan_.genotypes_.name();
    if (seen_.empty()) {
      fail_input("{} has no variants that pass the filters", name);
    }
    if (started_.empty()) {
      fail_input("{} shares no chromosome with the phenotypes: it has {}, and they have {}", name,
                 list_some(seen_, 5), list_some(chromosomes_.names(), 5));
    }
    if (!has_cis_variant_) {
      fail_input(
          "{} has no variant within {} bases of a phenotype. Check that both use one genome build",
          name, scan_.options_.window);
    }
  }

  GenomeScan& scan_;
  VariantStore store_;
  ChromosomeIndex chromosomes_;
  /// For each chromosome of the phenotypes, in the order of their windows.
  std::vector<std::vector<Target>> targets_;
  Index target_count_ = 0;
  std::optional<Stage> stage_;
  /// For each cohort and unit.
  std::vector<std::vector<bool>> is_done_;
  std::vector<std::string> seen_;
  std::set<Index> started_;
  std::span<Target> pending_;
  Index last_position_ = 0;
  bool is_analysed_ = false;
  bool has_noted_spelling_ = false;
  bool has_cis_variant_ = false;
};

void GenomeScan::mark_done(Index cohort, Index unit) const {
  if (pass_ != nullptr) {
    pass_->mark_done(cohort, unit);
  }
}

void GenomeScan::scan_windows(const std::string& stage, const Visitor& visit,
                              const Selection& is_selected) {
  genotypes_.rewind();
  WindowPass(*this, is_selected).run(stage, visit);
  report_source();
}

}  // namespace cellwarp::eqtl
