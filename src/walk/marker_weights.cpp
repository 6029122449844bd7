#include "walk/marker_weights.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "walk/feature_lookup.hpp"

namespace cellwarp::walking {
namespace {

// The markers that count for expression data.
constexpr double min_log_fold_change = 0.5;
constexpr double max_adjusted_pval = 0.05;

/// Sums of weights by (feature, column).
using WeightTable = std::map<std::pair<Index, std::int32_t>, double>;

SparseMatrix to_sparse(const WeightTable& table, Index features, Index columns) {
  SparseMatrix matrix{.cols = columns};
  auto entry = table.begin();
  for (Index feature = 0; feature < features; ++feature) {
    for (; entry != table.end() && entry->first.first == feature; ++entry) {
      matrix.push(entry->first.second, static_cast<float>(entry->second));
    }
    matrix.end_row();
  }
  return matrix;
}

/// Finds the features of a marker gene, and the share of its weight that the filters leave each.
class GeneMapper {
 public:
  using Targets = std::vector<std::pair<Index, double>>;

  GeneMapper(const WalkData& data, const IntervalIndex& peaks, std::span<const double> strengths,
             const WalkOptions& options)
      : data_(data), peaks_(peaks), strengths_(strengths), options_(options), genes_(data.genes) {
    if (data.gene_matrix) {
      columns_.emplace(data.gene_matrix->genes);
    }
    for (const MarkerFilter& filter : data.filters) {
      filters_.emplace_back(filter.intervals);
    }
  }

  /// Nothing for an unknown gene.
  std::optional<Targets> targets(const std::string& name) const {
    const auto matches = genes_.find(name);
    const Gene* gene = matches.empty() ? nullptr : &data_.genes[matches.front()];
    const double gene_share =
        kept_share(gene == nullptr ? Interval{} : gene_region(*gene, true, options_), false);
    if (columns_) {
      const std::optional<Index> column = columns_->find(name);
      return column ? std::optional(Targets{{*column, gene_share}}) : std::nullopt;
    }
    if (gene == nullptr) {
      return std::nullopt;
    }
    Targets targets;
    for (const Index peak :
         peaks_.overlapping(gene_region(*gene, options_.use_gene_bodies, options_))) {
      targets.emplace_back(peak, gene_share * kept_share(data_.peaks[peak], true));
    }
    return targets;
  }

 private:
  double kept_share(const Interval& interval, bool is_peak) const {
    double share = 1;
    for (std::size_t i = 0; i < filters_.size(); ++i) {
      const MarkerFilter& filter = data_.filters[i];
      if (filter.by_peak == is_peak &&
          filters_[i].overlapping(interval).empty() != filter.excludes_hits) {
        share *= 1 - strengths_[i];
      }
    }
    return share;
  }

  const WalkData& data_;
  const IntervalIndex& peaks_;
  std::span<const double> strengths_;
  const WalkOptions& options_;
  GeneIndex genes_;
  std::optional<FeatureLookup> columns_;
  std::vector<IntervalIndex> filters_;
};

[[noreturn]] void fail_no_known_gene(const WalkData& data, const LabelSet& set) {
  constexpr Index shown = 3;
  std::vector<std::string> markers;
  std::vector<std::string> known;
  for (const Marker& marker : set.markers) {
    markers.push_back(marker.gene);
  }
  if (data.gene_matrix) {
    known = data.gene_matrix->genes.names;
  } else {
    for (const Gene& gene : data.genes) {
      known.push_back(gene.id);
    }
  }
  fail_input(
      "no gene of {} is among {}: the markers are {}, the genes {}. Use the "
      "same kind of gene name in both",
      set.markers_source, data.gene_matrix ? data.sources.gene_matrix : data.sources.genes,
      list_some(markers, shown), list_some(known, shown));
}

}  // namespace

Interval gene_region(const Gene& gene, bool with_body, const WalkOptions& options) {
  const Interval& body = gene.body;
  Interval region = {body.chromosome};
  if (gene.minus_strand) {
    region.start = body.end - options.promoter_downstream;
    region.end = body.end + options.promoter_upstream;
  } else {
    region.start = body.start - options.promoter_upstream;
    region.end = body.start + options.promoter_downstream;
  }
  if (with_body) {
    region.start = std::min(region.start, body.start);
    region.end = std::max(region.end, body.end);
  }
  return region;
}

MarkerWeights weigh_markers(const WalkData& data, const IntervalIndex& peaks,
                            std::span<const double> strengths, const WalkOptions& options,
                            const LeftOutLog& left_out) {
  const bool is_expression = data.gene_matrix && data.gene_matrix->is_expression;
  const GeneMapper mapper(data, peaks, strengths, options);
  MarkerWeights result;
  WeightTable table;
  std::set<std::string> unknown;
  for (Index set = 0; set < std::ssize(data.label_sets); ++set) {
    std::map<std::string_view, std::int32_t> columns;
    std::map<std::pair<std::string_view, std::int32_t>, double> first_fold_changes;
    bool any_known = false;
    for (const Marker& marker : data.label_sets[set].markers) {
      const auto [column, is_new] = columns.try_emplace(marker.label, result.labels.size());
      if (is_new) {
        result.labels.push_back(marker.label);
        result.sets.push_back(set);
      }
      const std::optional<GeneMapper::Targets> targets = mapper.targets(marker.gene);
      if (!targets) {
        unknown.insert(marker.gene);
        continue;
      }
      any_known = true;
      // As in CellWalkR, a repeated row counts again, with the fold change of the first.
      const double fold_change =
          first_fold_changes.try_emplace({marker.gene, column->second}, marker.log_fold_change)
              .first->second;
      if (is_expression && (std::abs(fold_change) < min_log_fold_change ||
                            marker.adjusted_pval > max_adjusted_pval)) {
        continue;
      }
      for (const auto& [feature, share] : *targets) {
        table[{feature, column->second}] += share * (options.use_fold_changes ? fold_change : 1);
      }
    }
    if (!any_known) {
      fail_no_known_gene(data, data.label_sets[set]);
    }
  }
  left_out.add("markers_without_gene", "marker genes that are not among the genes, and are skipped",
               std::vector(unknown.begin(), unknown.end()));
  const Index features =
      data.gene_matrix ? data.gene_matrix->counts->shape().features : std::ssize(data.peaks);
  result.weights = to_sparse(table, features, std::ssize(result.labels));
  return result;
}

SparseMatrix weigh_region_sets(std::span<const IntervalSet> sets, const IntervalIndex& peaks,
                               Index peak_count) {
  std::vector<std::vector<std::int32_t>> sets_of_peak(peak_count);
  for (std::int32_t set = 0; set < std::ssize(sets); ++set) {
    for (const Interval& interval : sets[set].intervals) {
      for (const Index peak : peaks.overlapping(interval)) {
        if (sets_of_peak[peak].empty() || sets_of_peak[peak].back() != set) {
          sets_of_peak[peak].push_back(set);
        }
      }
    }
  }
  SparseMatrix weights{.cols = std::ssize(sets)};
  for (const auto& of_peak : sets_of_peak) {
    for (const std::int32_t set : of_peak) {
      weights.push(set, 1);
    }
    weights.end_row();
  }
  return weights;
}

}  // namespace cellwarp::walking
