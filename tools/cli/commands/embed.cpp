#include "cellwarp/embed.hpp"

#include <algorithm>
#include <numeric>

#include "command.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "counts_argument.hpp"
#include "io/table_writer.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

void write_features(Run& run, const Embedding& result, const std::vector<std::string>& names,
                    bool is_pca) {
  const FeatureRanking& ranking = result.ranking;
  const bool has_dispersions = !ranking.dispersions.empty();
  std::vector<std::string> header = {"feature", "selected", "mean", is_pca ? "variance" : "total"};
  if (has_dispersions) {
    header = {"feature", "selected", "mean", "dispersion", "dispersion_norm"};
  }
  io::TableWriter table(run.context, run.output("features.tsv"), header);
  table.write_rows(std::ssize(names), [&](Index i, io::Row& row) {
    row.text(names[i]).integer(std::ranges::binary_search(result.features, i) ? 1 : 0);
    row.number(ranking.means[i]);
    if (has_dispersions) {
      row.number(ranking.dispersions[i]);
    }
    row.number(ranking.scores[i]);
  });
  table.close();
}

void write_components(Run& run, const Embedding& result, const std::vector<std::string>& names) {
  io::TableWriter table(run.context, run.output("components.tsv"),
                        {"component", "variance", "variance_ratio"});
  table.write_rows(std::ssize(names), [&](Index j, io::Row& row) {
    row.text(names[j]).number(result.variances[j]).number(result.variance_shares[j]);
  });
  table.close();
}

/// The counts are scanned more than once, so those that fit with ease are decoded only once.
Embedding embed_counts(const Context& context, const std::string& path, const CountSource& counts,
                       const EmbedOptions& options) {
  constexpr Index bytes_per_entry = sizeof(std::int32_t) + sizeof(float);
  const CountShape shape = counts.shape();
  if (shape.entries * bytes_per_entry > context.memory_available() / 8) {
    return embed(context, counts, options);
  }
  const auto load = [&] {
    const Stage stage(context, "read");
    return load_counts(context, counts, shape.axis);
  };
  const MemoryCounts loaded(load(), shape.axis);
  return naming_source(path, [&] { return embed(context, loaded, options); });
}

class EmbedCommand final : public Command {
 public:
  About about() const override {
    return {.name = "embed",
            .summary = "Embed cells by their counts: variable genes and PCA, or TF-IDF and LSI",
            .example = "cellwarp embed cells.h5ad --components 50 --out embedding"};
  }

  void declare(Options& options) override {
    counts_.declare(options);
    options.choice("--method", embed_.method,
                   {{"pca", EmbedMethod::pca}, {"lsi", EmbedMethod::lsi}},
                   "pca for RNA, lsi for ATAC");
    options.add("--components", embed_.components, "Components to write").range(1, 1000);
    options
        .add("--top-features", embed_.features,
             "Most variable genes, or most open peaks, to use; 0 is 2,000 genes or all peaks")
        .at_least(0);
    options.add("--target-sum", embed_.target_sum, "Total that each cell is scaled to")
        .range(1, 1e12);
    options.flag("--binarize", embed_.binarize, "Count every entry as 1");
    options.flag("--normalized", embed_.normalized,
                 "pca: the values are already normalised; decompose them as they are");
    options.flag("--scale", embed_.scale, "pca: scale each gene to unit variance");
    options.add("--max-value", embed_.max_value, "With --scale: clip at this many deviations")
        .at_least(1);
    options.flag("--keep-first", embed_.keep_first,
                 "lsi: keep the first component, which mostly follows depth");
  }

  void run(Run& run) override {
    const bool is_pca = embed_.method == EmbedMethod::pca;
    if (is_pca ? embed_.keep_first : embed_.scale) {
      fail_input("{} has no meaning with --method {}; leave it out",
                 is_pca ? "--keep-first" : "--scale", is_pca ? "pca" : "lsi");
    }
    embed_.seed = run.seed;
    const Values values = embed_.normalized ? Values::any : Values::counts;
    const Dataset dataset =
        counts_.open(run.context, values, is_pca ? Modality::genes : Modality::peaks);
    const Embedding result = embed_counts(run.context, counts_.path(), dataset.counts(), embed_);
    write(run, result, dataset);

    const std::vector<double>& shares = result.variance_shares;
    run.found("cells", result.scores.rows());
    run.found("features used", std::ssize(result.features));
    run.found("components", result.scores.cols());
    run.found("variance explained", std::accumulate(shares.begin(), shares.end(), 0.0));
  }

 private:
  void write(Run& run, const Embedding& result, const Dataset& dataset) const {
    const Stage stage(run.context, "write");
    const bool is_pca = embed_.method == EmbedMethod::pca;
    const Index first_number = is_pca || embed_.keep_first ? 1 : 2;
    std::vector<std::string> components;
    for (Index j = 0; j < result.scores.cols(); ++j) {
      components.push_back(fmt::format("{}{}", is_pca ? "PC" : "LSI", first_number + j));
    }
    std::vector<std::string> used;
    for (const Index feature : result.features) {
      used.push_back(dataset.features().names[feature]);
    }
    io::write_matrix(run.context, run.output("embedding.tsv.gz"), "cell", dataset.cell_names(),
                     components, result.scores.view());
    io::write_matrix(run.context, run.output("loadings.tsv.gz"), "feature", used, components,
                     result.loadings.view());
    write_features(run, result, dataset.features().names, is_pca);
    write_components(run, result, components);
  }

  CountsArgument counts_;
  EmbedOptions embed_;
};

}  // namespace

std::unique_ptr<Command> embed_command() {
  return std::make_unique<EmbedCommand>();
}

}  // namespace cellwarp::cli
