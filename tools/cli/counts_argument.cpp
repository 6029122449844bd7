#include "counts_argument.hpp"

namespace cellwarp::cli {

void CountsArgument::declare(Options& options, const std::string& name) {
  const bool is_positional = !name.starts_with('-');
  options
      .input(name, path_,
             "Cells x features: h5ad, h5mu, Zarr, loom, 10x, text, fragments or a sample sheet")
      .is_required = is_positional;
  options
      .add("--element,--layer", layer_,
           "Layer or other matrix in the file [X, or else where the counts are]")
      .named("NAME");
  options
      .add("--feature-type", feature_type_,
           "Type to keep where a file holds several [Gene Expression, or Peaks]")
      .named("TYPE");
  options.flag("--corrected-counts", corrected_counts_, "Accept counts that are not whole numbers");
  options.input("--obs", cell_table_, "Table of cell metadata, joined by cell name");
  options.input(is_positional ? "--cells,--barcodes" : "--barcodes", cell_names_,
                "Cell names for MatrixMarket or fragments");
  options.input("--peaks,--features", feature_names_,
                "Peaks (BED) or feature names for MatrixMarket or fragments");
  options.choice("--rows", rows_,
                 {{"auto", std::nullopt}, {"cells", Axis::cells}, {"features", Axis::features}},
                 "What the rows of a text matrix are");
}

DatasetOptions CountsArgument::dataset_options(Values values, Modality modality) const {
  return {
      .values = values == Values::counts && corrected_counts_ ? Values::corrected_counts : values,
      .modality = modality,
      .feature_type = feature_type_,
      .layer = layer_,
      .cell_table = cell_table_,
      .cell_names = cell_names_,
      .feature_names = feature_names_,
      .rows = rows_};
}

Dataset CountsArgument::open(const Context& context, Values values, Modality modality) {
  Dataset dataset(context, path_, dataset_options(values, modality));
  if (values != Values::unused) {
    layer_ = dataset.element();
  }
  return dataset;
}

}  // namespace cellwarp::cli
