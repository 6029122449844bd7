#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cellwarp/genotypes.hpp"

// htslib's parser converts every field of every sample, on one thread. These take GT and DS alone,
// several times faster, and threads can share the lines of a file.

namespace cellwarp::io {

/// The sample columns of one line of VCF, seen from one of its ALT alleles.
struct SampleColumns {
  std::string_view text;
  /// Positions in FORMAT, or -1.
  int gt_field = -1;
  int ds_field = -1;
  /// From 1.
  int allele = 1;
  int alternates = 1;
};

struct SampleFault {
  /// -1 if the fault is the line's.
  Index sample;
  std::string problem;
};

std::optional<SampleFault> parse_samples(const SampleColumns& columns, std::span<Call> calls);
std::optional<SampleFault> parse_samples(const SampleColumns& columns, std::span<Dosage> dosages);

}  // namespace cellwarp::io
