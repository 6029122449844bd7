#include "cellwarp/knn.hpp"

#include <filesystem>

#include "cellwarp/neighbor_table.hpp"
#include "command.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

bool names_a_table(std::filesystem::path path) {
  if (to_lower(path.extension().string()) == ".gz") {
    path.replace_extension();
  }
  const std::string extension = to_lower(path.extension().string());
  return extension == ".tsv" || extension == ".csv" || extension == ".txt";
}

class KnnCommand final : public Command {
 public:
  About about() const override {
    return {.name = "knn",
            .summary = "Find each cell's exact nearest neighbours",
            .example = "cellwarp knn cells.h5ad --latent X_pca -k 30 --out graph"};
  }

  void declare(Options& options) override {
    options.input("FILE", path_, "Cells: h5ad, h5mu or loom, or a table of their coordinates")
        .required();
    options.add("--latent", latent_, "Embedding in the file, such as X_pca, or a table")
        .named("KEY|TABLE");
    options.add("-k", search_.k, "Neighbours of each cell").at_least(1);
    options.choice("--metric", search_.metric,
                   {{"euclidean", Metric::euclidean}, {"cosine", Metric::cosine}}, "Distance");
    options
        .add("--recall", search_.min_recall,
             "Share of true neighbours at which a CPU may stop, for 200,000 cells or more")
        .range(0.5, 1);
  }

  void run(Run& run) override {
    CellTable cells = read_cells(run.context);
    const NeighborGraph graph = search(run.context, cells);
    for (Index cell = std::ssize(cells.names); cell < graph.points(); ++cell) {
      cells.names.push_back(std::to_string(cell));
    }
    write_neighbors(run.context, graph, cells.names, run.output("neighbors.tsv.gz"),
                    run.output("distances.tsv.gz"));
    run.found("cells", graph.points());
    run.found("dimensions", cells.values.cols());
    run.found("recall", graph.recall);
  }

 private:
  CellTable read_cells(const Context& context) const {
    if (latent_.empty() && names_a_table(path_)) {
      return read_coordinates(context, path_);
    }
    const Dataset dataset(context, path_, {.values = Values::unused});
    if (latent_.empty()) {
      fail_input(
          "{}: choose coordinates with --latent, or make some with `cellwarp embed`. The "
          "file's embeddings are: {}",
          path_, list_some(dataset.embedding_names()));
    }
    return {dataset.cell_names(), read_latent(context, dataset, latent_)};
  }

  NeighborGraph search(const Context& context, const CellTable& cells) const {
    KnnOptions options = search_;
    options.names = cells.names;
    return naming_source(latent_.empty() ? path_ : path_ + ", " + latent_,
                         [&] { return nearest_neighbors(context, cells.values.view(), options); });
  }

  std::string path_;
  std::string latent_;
  KnnOptions search_;
};

}  // namespace

std::unique_ptr<Command> knn_command() {
  return std::make_unique<KnnCommand>();
}

}  // namespace cellwarp::cli
