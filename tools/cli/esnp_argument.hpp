#pragma once

#include <string>

#include "cellwarp/esnp.hpp"
#include "options.hpp"

namespace cellwarp::cli {

/// The eSNPs of a command: the results of a walk, a file of regions, or both.
class EsnpArgument {
 public:
  /// A command that `needs_labels` requires --walk.
  void declare(Options& options, bool needs_labels);

  bool has_labels() const { return !walk_.empty(); }

  /// Without --walk, no region has a label. With --regions too, the walk's regions take their
  /// places and alleles from those of the same name.
  LabelledRegions read(const Context& context) const;

 private:
  std::string walk_;
  std::string regions_;
  bool published_ = false;
  bool divergent_only_ = false;
};

}  // namespace cellwarp::cli
