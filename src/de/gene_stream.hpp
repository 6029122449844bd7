#pragma once

#include <span>

#include "core/stage.hpp"
#include "de/gene_fits.hpp"

namespace cellwarp::de {

/// Fits every model to every gene of `counts`, a batch at a time and within the memory budget.
/// Advances `stage` by one for each gene.
void fit_all_genes(const Context& context, const CountSource& counts,
                   std::span<GeneFits* const> models, Stage& stage);

}  // namespace cellwarp::de
