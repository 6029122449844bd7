// Prints the genes of an h5ad file that vary most smoothly over its latent space.
#include <cellwarp/dataset.hpp>
#include <cellwarp/hotspot.hpp>
#include <cellwarp/knn.hpp>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: informative_genes FILE.h5ad\n";
    return 2;
  }
  try {
    const cellwarp::Context context;
    const cellwarp::Dataset data(context, argv[1]);

    const auto latent = data.embedding<float>("X_pca");
    const auto neighbors = cellwarp::nearest_neighbors(context, latent.view(), {.k = 30});
    const auto weights = cellwarp::unit_weights(cellwarp::neighbor_distances(neighbors, 30));
    const cellwarp::CellGraph graph(context, weights);

    const auto depth = cellwarp::cell_sums(context, data.counts());
    const auto genes = cellwarp::autocorrelation(context, data.counts(), graph, {.depth = depth});
    for (const cellwarp::Index gene : cellwarp::top_genes(genes, 10)) {
      std::cout << data.features().names[gene] << "\tZ = " << genes[gene].z << '\n';
    }
  } catch (const cellwarp::InputError& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
