#include <algorithm>

#include "cellwarp/neighbor_table.hpp"
#include "core/fail.hpp"
#include "esnp_argument.hpp"
#include "io/name_join.hpp"
#include "label_tables.hpp"

namespace cellwarp::cli {
namespace {

/// A row for each region, with NaN for those that the table lacks.
Matrix<double> read_points(const Context& context, const std::string& path,
                           const LabelledRegions& esnps) {
  const CellTable table = read_coordinates(context, path);
  const std::vector<Index> rows = io::match_names(names_of(esnps.regions), table.names);
  if (std::ranges::max(rows) < 0) {
    fail_input("{} names no region of the walk in its first column: {}", path,
               io::explain_mismatch(names_of(esnps.regions), table.names));
  }
  Matrix<double> points(std::ssize(rows), table.values.cols(), std::nan(""));
  for (Index region = 0; region < points.rows(); ++region) {
    if (rows[region] >= 0) {
      std::ranges::copy(table.values.row(rows[region]), points.row(region).begin());
    }
  }
  return points;
}

class DistancesCommand final : public Command {
 public:
  About about() const override {
    return {.name = "esnp-distances",
            .summary = "Compare distances between eSNPs of one gene and eSNPs of one label",
            .example = "cellwarp esnp-distances --walk labels --out distances"};
  }

  void declare(Options& options) override {
    esnps_.declare(options, /*needs_labels=*/true);
    options.input("--coordinates", coordinates_,
                  "Table of the regions in a second space, such as a UMAP");
    options
        .add("--min-spread", min_spread_,
             "L1 distance in --coordinates that a divergent gene's eSNPs must exceed")
        .at_least(0);
    options.add("--permutations", options_.permutations, "Permutations for pval").at_least(1);
  }

  void run(Run& run) override {
    const LabelledRegions esnps = esnps_.read(run.context);
    options_.seed = run.seed;
    std::vector<DistanceComparison> spaces = {
        compare_distances(run.context, esnps, leaf_z(esnps), options_)};
    if (!coordinates_.empty()) {
      const Matrix<double> points = read_points(run.context, coordinates_, esnps);
      spaces.push_back(compare_distances(run.context, esnps, points, options_));
      write_table(
          run, "distance_genes.tsv", {"gene", "max_l1", "divergent"},
          find_gene_spreads(esnps, points, min_spread_),
          [](const GeneSpread& spread, io::Row& row) {
            row.text(spread.gene).number(spread.max_distance).integer(spread.divergent ? 1 : 0);
          });
    }
    write_table(run, "distances.tsv",
                {"space", "same_gene_pairs", "same_label_pairs", "same_gene_median",
                 "same_label_median", "pval", "log10_pval", "wilcoxon_pval"},
                std::ssize(spaces), [&](Index i, io::Row& row) {
                  const DistanceComparison& space = spaces[i];
                  row.text(i == 0 ? "z" : "coordinates")
                      .integer(space.same_gene_pairs)
                      .integer(space.same_label_pairs);
                  row.number(space.same_gene_median).number(space.same_label_median);
                  row.number(space.pval).number(std::log10(space.pval)).number(space.wilcoxon_pval);
                });
    run.found("pval", spaces.front().pval);
  }

 private:
  EsnpArgument esnps_;
  std::string coordinates_;
  double min_spread_ = 8;
  DistanceOptions options_;
};

}  // namespace

std::unique_ptr<Command> esnp_distances_command() {
  return std::make_unique<DistancesCommand>();
}

}  // namespace cellwarp::cli
