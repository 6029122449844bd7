#include "esnp_argument.hpp"
#include "label_tables.hpp"

namespace cellwarp::cli {
namespace {

class UpsetCommand final : public Command {
 public:
  About about() const override {
    return {.name = "esnp-upset",
            .summary = "Count divergent genes and regions by their exact set of labels",
            .example = "cellwarp esnp-upset --walk labels --out upset"};
  }

  void declare(Options& options) override { esnps_.declare(options, /*needs_labels=*/true); }

  void run(Run& run) override {
    const LabelledRegions esnps = esnps_.read(run.context);
    const UpsetCounts result = count_label_sets(esnps);
    const auto write = [&](const std::string& file, const std::vector<LabelSetCount>& counts) {
      write_table(run, file, {"labels", "n_labels", "count"}, counts,
                  [&](const LabelSetCount& set, io::Row& row) {
                    row.text(joined(esnps.nodes.names, set.labels))
                        .integer(std::ssize(set.labels))
                        .integer(set.count);
                  });
    };
    write("upset_genes.tsv", result.divergent_genes);
    write("upset_regions_z2.tsv", result.regions_above_2);
    write("upset_regions_z1.tsv", result.regions_above_1);
    run.found("label_sets_of_divergent_genes", std::ssize(result.divergent_genes));
  }

 private:
  EsnpArgument esnps_;
};

}  // namespace

std::unique_ptr<Command> esnp_upset_command() {
  return std::make_unique<UpsetCommand>();
}

}  // namespace cellwarp::cli
