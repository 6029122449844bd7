// A cells x peaks matrix from a fragments file. It counts cut sites, as Cell Ranger does.

#include <algorithm>
#include <unordered_map>

#include "core/entry_store.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/fragments.hpp"
#include "io/matrices/contents.hpp"
#include "io/name_join.hpp"

namespace cellwarp::io {
namespace {

using CellNumbers = std::unordered_map<std::string_view, std::int32_t>;

struct Hit {
  std::int32_t peak;
  std::int32_t cell;
};

/// What one thread makes of its share of the fragments.
struct alignas(64) Tally {
  std::vector<Hit> hits;
  EntryRun run;
  Index in_cells = 0;
  Index in_other_barcodes = 0;
  /// Examples, for a message if nothing matches.
  std::vector<std::string> other_barcodes;
  std::string other_chromosome;

  void count(std::span<const Fragment> fragments, const CellNumbers& cells,
             const IntervalIndex& peaks) {
    std::string_view name;
    std::optional<Index> chromosome;
    for (const Fragment& fragment : fragments) {
      const auto cell = cells.find(fragment.barcode);
      if (cell == cells.end()) {
        if (++in_other_barcodes <= 1000) {
          other_barcodes.emplace_back(fragment.barcode);
        }
        continue;
      }
      ++in_cells;
      if (fragment.chromosome != name) {
        name = fragment.chromosome;
        chromosome = peaks.chromosomes().find(name);
        other_chromosome = chromosome ? other_chromosome : std::string(name);
      }
      if (!chromosome) {
        continue;
      }
      peaks.for_each_overlap(
          *chromosome, fragment.start, fragment.end, [&](Index peak, Index start, Index end) {
            const int cuts = (fragment.start >= start ? 1 : 0) + (fragment.end <= end ? 1 : 0);
            hits.insert(hits.end(), cuts, {static_cast<std::int32_t>(peak), cell->second});
          });
    }
  }

  /// A run has an offset for every peak that it spans. So in a file that is not sorted by
  /// position, hits wait until there are `hits_per_peak` of them for each.
  void group_hits(Index hits_per_peak) {
    run = {};
    if (hits.empty()) {
      return;
    }
    const auto [lowest, highest] = std::ranges::minmax(hits, {}, &Hit::peak);
    if (std::ssize(hits) < hits_per_peak * (highest.peak - lowest.peak)) {
      return;
    }
    run = make_run(lowest.peak, Index{highest.peak} + 1, [&](auto emit) {
      for (const Hit& hit : hits) {
        emit(hit.peak, hit.cell, 1);
      }
    });
    hits.clear();
  }
};

void report(const Context& context, const std::string& file, std::span<const Tally> tallies,
            const Contents& contents, const DatasetOptions& options) {
  Index in_cells = 0;
  std::string other_chromosome;
  for (const Tally& tally : tallies) {
    in_cells += tally.in_cells;
    other_chromosome = std::max(other_chromosome, tally.other_chromosome);
    context.count_dropped("fragments_of_other_barcodes", tally.in_other_barcodes);
  }
  if (in_cells == 0) {
    fail_input("{} and {} share no barcode. {}", file, options.cell_names.string(),
               explain_mismatch(tallies[0].other_barcodes, contents.cell_names));
  }
  if (contents.counts->shape().entries == 0) {
    fail_input(
        "no fragment of {} is cut inside a peak of {}{}. Check that both use the same genome", file,
        options.feature_names.string(),
        other_chromosome.empty() ? ""
                                 : ", which lacks the chromosome " + in_quotes(other_chromosome));
  }
}

}  // namespace

Contents count_fragments(const Context& context, const std::filesystem::path& path,
                         const DatasetOptions& options) {
  if (options.cell_names.empty() || options.feature_names.empty()) {
    fail_input(
        "{} lists fragments. To count them, give the barcodes of the cells with --barcodes and a "
        "BED file with --peaks",
        path.string());
  }
  Contents contents{.format = "fragments", .cell_names = read_cell_names(options.cell_names)};
  const std::vector<Interval> intervals = read_bed(options.feature_names).intervals;
  std::ranges::transform(intervals, std::back_inserter(contents.features.names), peak_name);
  const IntervalIndex peaks(intervals);
  CellNumbers cells;
  for (const std::string& name : contents.cell_names) {
    if (!cells.try_emplace(name, static_cast<std::int32_t>(cells.size())).second) {
      fail_input("{} lists the barcode {} twice", options.cell_names.string(), in_quotes(name));
    }
  }

  auto store = std::make_unique<EntryStore>(context, Axis::features, std::ssize(cells),
                                            EntryStore::Order::arbitrary);
  store->extend_to(std::ssize(intervals));
  std::vector<Tally> tallies(context.threads());
  scan_fragments(
      context, path,
      [&](std::span<const Fragment> fragments, Index part) {
        tallies[part].count(fragments, cells, peaks);
        tallies[part].group_hits(/*hits_per_peak=*/8);
      },
      [&] {
        for (Tally& tally : tallies) {
          store->add(std::move(tally.run));
        }
      });
  for (Tally& tally : tallies) {
    tally.group_hits(/*hits_per_peak=*/0);
    store->add(std::move(tally.run));
  }
  contents.counts = std::move(store);
  report(context, path.string(), tallies, contents, options);
  return contents;
}

}  // namespace cellwarp::io
