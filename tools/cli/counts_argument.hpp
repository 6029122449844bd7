#pragma once

#include <string>

#include "cellwarp/dataset.hpp"
#include "options.hpp"

namespace cellwarp::cli {

/// The COUNTS argument of a command, with the options that say how to read it.
class CountsArgument {
 public:
  /// `name` is "COUNTS" for a positional argument, which is required. It may also be "--cells",
  /// for a command where the matrix is optional; the file of cell names is then --barcodes alone.
  void declare(Options& options, const std::string& name = "COUNTS");

  bool is_given() const { return !path_.empty(); }
  const std::string& path() const { return path_; }

  DatasetOptions dataset_options(Values values = Values::counts,
                                 Modality modality = Modality::genes) const;

  /// Stores the element that was chosen as --layer, for run.json.
  Dataset open(const Context& context, Values values = Values::counts,
               Modality modality = Modality::genes);

 private:
  std::string path_;
  std::string layer_;
  std::string feature_type_;
  std::string cell_table_;
  std::string cell_names_;
  std::string feature_names_;
  std::optional<Axis> rows_;
  bool corrected_counts_ = false;
};

}  // namespace cellwarp::cli
