#pragma once

// Writes the parts of a simulated study, in the formats that the other commands read.

#include "cellwarp/simulate.hpp"
#include "command.hpp"

namespace cellwarp::cli {

/// The gene annotation, the donors and what was planted in the genes.
void write_study_basics(Run& run, const SimulatedStudy& study);

void write_rna(Run& run, const SimulatedStudy& study, bool compress);
void write_phenotypes(Run& run, const SimulatedStudy& study);
void write_vcf(Run& run, const SimulatedStudy& study, bool with_dosages);
void write_plink(Run& run, const SimulatedStudy& study);
void write_atac(Run& run, const SimulatedStudy& study, bool compress);

}  // namespace cellwarp::cli
