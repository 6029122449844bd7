// From the sums of one cell type to its phenotypes and covariates.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "cellwarp/pseudobulk.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/name_join.hpp"
#include "pseudobulk/components.hpp"
#include "pseudobulk/normalization.hpp"
#include "stats/basis.hpp"

namespace cellwarp {
namespace {

using Names = std::vector<std::string>;
using NameSet = std::unordered_set<std::string_view>;

/// The donors who have a value in every column.
NameSet complete_donors(const DonorMetadata& metadata) {
  NameSet donors(metadata.donors.begin(), metadata.donors.end());
  for (const Column& column : metadata.columns) {
    const Factor values = column.factor();
    for (std::size_t i = 0; i < values.codes.size(); ++i) {
      if (values.codes[i] == Factor::missing) {
        donors.erase(metadata.donors[i]);
      }
    }
  }
  return donors;
}

void report_dropped(const Context& context, const std::string& cell_type, const Names& donors,
                    const std::string& kind, std::string_view reason) {
  if (donors.empty()) {
    return;
  }
  context.count_dropped(kind, std::ssize(donors));
  context.notice(fmt::format("{}: left out {} donor(s) {}: {}", cell_type, donors.size(), reason,
                             list_some(donors, 5)));
}

std::vector<Index> choose_samples(const Context& context, const Pseudobulk& sums,
                                  const std::string& cell_type, const DonorMetadata& metadata,
                                  const PhenotypeOptions& options) {
  const NameSet allowed(options.donors.begin(), options.donors.end());
  const NameSet complete = complete_donors(metadata);
  std::vector<Index> kept;
  Names unlisted;
  Names too_small;
  Names incomplete;
  for (Index i = 0; i < std::ssize(sums.samples); ++i) {
    const PseudobulkSample& sample = sums.samples[i];
    if (sample.cell_type != cell_type) {
      continue;
    }
    if (!allowed.empty() && !allowed.contains(sample.donor)) {
      unlisted.push_back(sample.donor);
    } else if (sample.cells < options.min_cells || !(sample.library_size > 0)) {
      too_small.push_back(sample.donor);
    } else if (!metadata.columns.empty() && !complete.contains(sample.donor)) {
      incomplete.push_back(sample.donor);
    } else {
      kept.push_back(i);
    }
  }
  report_dropped(context, cell_type, unlisted, "samples_of_unlisted_donors",
                 "not among the genotyped or listed ones");
  report_dropped(context, cell_type, too_small, "samples_with_few_cells",
                 fmt::format("with fewer than {} cells, or no counts", options.min_cells));
  report_dropped(context, cell_type, incomplete, "samples_without_covariates",
                 "with a missing covariate");
  return kept;
}

std::vector<bool> detected_genes(std::span<const Library> libraries, double min_share) {
  std::vector<std::int32_t> donors(libraries[0].counts.size());
  for (const Library& library : libraries) {
    for (std::size_t gene = 0; gene < donors.size(); ++gene) {
      donors[gene] += library.counts[gene] > 0 ? 1 : 0;
    }
  }
  std::vector<bool> passes;
  for (const std::int32_t count : donors) {
    passes.push_back(count > 0 && count / static_cast<double>(libraries.size()) >= min_share);
  }
  return passes;
}

/// Genes x donors.
Matrix<double> gather_counts(Workers workers, std::span<const Library> libraries,
                             std::span<const Index> genes) {
  Matrix<double> counts(std::ssize(genes), std::ssize(libraries));
  parallel_ranges(workers, counts.rows(), 64, [&](Index begin, Index end, int) {
    for (Index j = 0; j < counts.cols(); ++j) {
      for (Index i = begin; i < end; ++i) {
        counts(i, j) = libraries[j].counts[genes[i]];
      }
    }
  });
  return counts;
}

void take_log2_cpm(Workers workers, MatrixView<double> counts, const CellTypePhenotypes& sizes) {
  parallel_ranges(workers, counts.rows, 64, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      for (Index j = 0; j < counts.cols; ++j) {
        counts(i, j) =
            std::log2(1 + 1e6 * counts(i, j) / (sizes.library_sizes[j] * sizes.tmm_factors[j]));
      }
    }
  });
}

Matrix<double> first_rows(const Matrix<double>& matrix, Index rows) {
  Matrix<double> copy(rows, matrix.cols());
  std::copy_n(matrix.data(), copy.size(), copy.data());
  return copy;
}

/// Leaves out, with a notice, the variables that the intercept and earlier ones explain.
DonorTable without_collinear(const Context& context, const std::string& cell_type,
                             const DonorTable& table) {
  stats::Basis basis(std::ssize(table.donors));
  DonorTable kept = {.donors = table.donors};
  Names dropped;
  std::vector<double> values;
  for (Index j = 0; j < std::ssize(table.names); ++j) {
    if (basis.extend(table.values.row(j))) {
      kept.names.push_back(table.names[j]);
      values.append_range(table.values.row(j));
    } else {
      dropped.push_back(table.names[j]);
    }
  }
  if (!dropped.empty()) {
    context.count_dropped("covariates_collinear", std::ssize(dropped));
    context.notice(fmt::format("{}: left out covariates that are constant or collinear: {}",
                               cell_type, list_some(dropped)));
  }
  kept.values = Matrix<double>(std::ssize(kept.names), std::ssize(kept.donors));
  std::ranges::copy(values, kept.values.data());
  return kept;
}

DonorTable known_covariates(const DonorMetadata& metadata, const Names& donors) {
  const std::vector<Index> rows = io::match_names(donors, metadata.donors);
  DonorMetadata selected = {donors};
  for (const Column& column : metadata.columns) {
    selected.columns.push_back(column.select(rows));
  }
  return encode_variables(selected);
}

/// The genes that pass: first the located ones, which join `table`, and then the others.
std::vector<Index> order_genes(std::vector<bool> passes, std::span<const LocatedFeature> features,
                               PhenotypeTable& table) {
  std::vector<Index> genes;
  for (const LocatedFeature& located : features) {
    if (passes.at(located.feature)) {
      genes.push_back(located.feature);
      table.phenotypes.push_back(located.phenotype);
      passes[located.feature] = false;
    }
  }
  for (Index gene = 0; gene < std::ssize(passes); ++gene) {
    if (passes[gene]) {
      genes.push_back(gene);
    }
  }
  return genes;
}

void require_memory(const Context& context, const std::string& cell_type, Index genes,
                    Index donors) {
  constexpr Index copies = 4;
  const Index bytes = copies * (genes + donors) * donors * Index{sizeof(double)};
  if (bytes > context.memory_available()) {
    fail_input("the phenotypes of {} take {}, but {} of the budget is left. Raise --memory",
               in_quotes(cell_type), format_bytes(bytes), format_bytes(context.memory_available()));
  }
}

}  // namespace

void inverse_normal_transform(const Context& context, PhenotypeTable& table) {
  const Stage stage(context, "normalize");
  inverse_normal_transform(context, table.values.view());
}

std::optional<CellTypePhenotypes> make_phenotypes(const Context& context, const Pseudobulk& sums,
                                                  const std::string& cell_type,
                                                  std::span<const LocatedFeature> features,
                                                  const DonorMetadata& metadata,
                                                  const PhenotypeOptions& options) {
  const Stage stage(context, "normalize");
  const auto skip = [&](const std::string& reason) {
    context.count_dropped("cell_types", 1);
    context.notice(fmt::format("{} is skipped: {}", cell_type, reason));
    return std::nullopt;
  };

  CellTypePhenotypes result{.samples = choose_samples(context, sums, cell_type, metadata, options)};
  const Index donors = std::ssize(result.samples);
  const Index needed =
      std::max({options.min_donors, options.expression_pcs.value_or(0) + 1, Index{2}});
  if (donors < needed) {
    return skip(fmt::format("{} donors are left, and {} are needed", donors, needed));
  }
  std::vector<Library> libraries;
  for (const Index i : result.samples) {
    libraries.push_back({sums.sums.row(i), sums.samples[i].library_size});
    result.library_sizes.push_back(sums.samples[i].library_size);
    result.phenotypes.donors.push_back(sums.samples[i].donor);
  }

  const std::vector<Index> genes =
      order_genes(detected_genes(libraries, options.min_detected), features, result.phenotypes);
  const Index located = std::ssize(result.phenotypes.phenotypes);
  if (located == 0) {
    return skip("no annotated gene has counts in enough donors; see --min-detected");
  }
  context.count_dropped("rarely_detected_genes_over_all_types", std::ssize(features) - located);
  require_memory(context, cell_type, std::ssize(genes), donors);

  result.tmm_factors =
      options.tmm ? tmm_factors(context, libraries) : std::vector<double>(donors, 1);
  Matrix<double> values = gather_counts(context, libraries, genes);
  result.counts = first_rows(values, located);
  take_log2_cpm(context, values.view(), result);
  result.log2_cpm = first_rows(values, located);
  if (options.scale == PhenotypeScale::inverse_normal) {
    inverse_normal_transform(context, values.view());
  }
  result.phenotypes.values = first_rows(values, located);

  const DonorTable components =
      expression_components(context, values, result.phenotypes.donors, options.expression_pcs);
  result.expression_pcs = std::ssize(components.names);
  result.covariates = without_collinear(
      context, cell_type,
      join_variables(components, known_covariates(metadata, result.phenotypes.donors)));
  return result;
}

}  // namespace cellwarp
