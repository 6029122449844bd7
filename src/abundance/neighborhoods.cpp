#include "cellwarp/neighborhoods.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "abundance/neighborhood_cover.hpp"
#include "abundance/sample_sizes.hpp"
#include "abundance/test_design.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "stats/false_discovery.hpp"
#include "stats/quasi_likelihood.hpp"

namespace cellwarp {
namespace abundance {
namespace {

void validate(const NeighborhoodStudy& study, const NeighborhoodOptions& options) {
  if (options.dimensions < 1 || !(options.sampled_share > 0 && options.sampled_share <= 1) ||
      !(options.node_share > 0.5 && options.node_share <= 1)) {
    fail_input("give at least 1 dimension, a sampled share in (0, 1] and a node share in (0.5, 1]");
  }
  const auto fits = [&](const std::vector<std::int32_t>& codes, Index limit) {
    return std::ssize(codes) == study.latent.rows() &&
           std::ranges::all_of(codes, [=](Index code) { return code >= -1 && code < limit; });
  };
  if (!fits(study.sample_of_cell, std::ssize(study.design.samples)) ||
      (study.tree && !fits(study.leaf_of_cell, study.tree->leaves()))) {
    fail_input("each of the {} cells needs a sample, and with a tree a leaf, or -1",
               study.latent.rows());
  }
  std::vector<bool> has_cells(study.design.samples.size());
  for (const std::int32_t sample : study.sample_of_cell) {
    if (sample >= 0) {
      has_cells[sample] = true;
    }
  }
  if (const auto empty = std::find(has_cells.begin(), has_cells.end(), false);
      empty != has_cells.end()) {
    fail_input("sample {} has no cells; leave it out",
               in_quotes(study.design.samples[empty - has_cells.begin()]));
  }
}

using NamedDesigns = std::vector<std::pair<std::string, TestDesign>>;

NamedDesigns make_designs(const Context& context, const SampleDesign& samples,
                          std::vector<NeighborhoodHypothesis> hypotheses) {
  const bool tests_each_covariate = hypotheses.empty();
  const Index covariates = std::ssize(samples.covariates);
  for (Index covariate = 0; tests_each_covariate && covariate < covariates; ++covariate) {
    hypotheses.push_back({samples.covariates[covariate], Matrix<double>(1, covariates, 0)});
    hypotheses.back().weights(0, covariate) = 1;
  }
  if (hypotheses.empty()) {
    fail_input("the formula has no covariate to test");
  }
  NamedDesigns designs;
  std::vector<std::string> untestable;
  for (const NeighborhoodHypothesis& hypothesis : hypotheses) {
    if (std::optional<TestDesign> design = make_test_design(samples, hypothesis)) {
      designs.emplace_back(hypothesis.name, std::move(*design));
    } else {
      untestable.push_back(hypothesis.name);
    }
  }
  if (!untestable.empty()) {
    const std::string problem = fmt::format(
        "{} can be tested neither within donors nor on their sums; test it on one sample of each "
        "donor",
        list_some(untestable));
    if (designs.empty() || !tests_each_covariate) {
      throw InputError(problem);
    }
    context.notice(problem);
  }
  return designs;
}

/// Sets each neighbourhood's node. Over half its cells lie under no two nodes of one level.
void label_with_nodes(const NeighborhoodStudy& study, double least_share,
                      std::span<Neighborhood> neighborhoods) {
  const PopulationTree& tree = *study.tree;
  std::vector<Index> cells_under(tree.size());
  for (Neighborhood& neighborhood : neighborhoods) {
    std::ranges::fill(cells_under, 0);
    for (const std::int32_t cell : neighborhood.cells) {
      if (study.leaf_of_cell[cell] >= 0) {
        ++cells_under[tree.leaf_node(study.leaf_of_cell[cell])];
      }
    }
    tree.sum_upwards(cells_under);
    for (Index node = 1; node < tree.size(); ++node) {
      const double share = static_cast<double>(cells_under[node]) / neighborhood.cells.size();
      if (share >= least_share) {
        neighborhood.node = node;
        neighborhood.node_share = share;
      }
    }
  }
}

bool lies_under(const NeighborhoodStudy& study, std::int32_t cell, Index node) {
  if (node == 0 || study.leaf_of_cell[cell] < 0) {
    return node == 0;
  }
  Index ancestor = study.tree->leaf_node(study.leaf_of_cell[cell]);
  while (ancestor > node) {
    ancestor = (*study.tree)[ancestor].parent;
  }
  return ancestor == node;
}

/// Neighbourhoods x rows of the design.
Matrix<float> count_members(const NeighborhoodStudy& study,
                            std::span<const Neighborhood> neighborhoods,
                            std::span<const Index> row_of_sample, bool under_node_only) {
  Matrix<float> counts(std::ssize(neighborhoods), std::ranges::max(row_of_sample) + 1, 0);
  for (Index i = 0; i < counts.rows(); ++i) {
    for (const std::int32_t cell : neighborhoods[i].cells) {
      const std::int32_t sample = study.sample_of_cell[cell];
      if (sample >= 0 && (!under_node_only || lies_under(study, cell, neighborhoods[i].node))) {
        counts(i, row_of_sample[sample]) += 1;
      }
    }
  }
  return counts;
}

/// Neighbourhoods x rows of the design: the cells under each neighbourhood's node.
Matrix<double> log_node_sizes(const NeighborhoodStudy& study,
                              std::span<const Neighborhood> neighborhoods,
                              const TestDesign& design) {
  const PopulationTree& tree = *study.tree;
  Matrix<double> sizes(design.matrix.rows(), tree.size(), 0);
  std::vector<double> all_cells(sizes.rows(), 0);
  for (std::size_t cell = 0; cell < study.sample_of_cell.size(); ++cell) {
    if (study.sample_of_cell[cell] >= 0) {
      const Index row = design.row_of_sample[study.sample_of_cell[cell]];
      all_cells[row] += 1;
      if (study.leaf_of_cell[cell] >= 0) {
        sizes(row, tree.leaf_node(study.leaf_of_cell[cell])) += 1;
      }
    }
  }
  Matrix<double> log_sizes(std::ssize(neighborhoods), sizes.rows());
  for (Index row = 0; row < sizes.rows(); ++row) {
    tree.sum_upwards(sizes.row(row));
    sizes(row, 0) = all_cells[row];
    for (Index i = 0; i < log_sizes.rows(); ++i) {
      log_sizes(i, row) = std::log(std::max(sizes(row, neighborhoods[i].node), no_cells));
    }
  }
  return log_sizes;
}

/// One over the radius, so that dense regions, with their many neighbourhoods, count for more.
std::vector<double> spatial_weights(std::span<const Neighborhood> neighborhoods) {
  // Cells with equal coordinates can give a radius of 0.
  double least_radius = HUGE_VAL;
  for (const Neighborhood& neighborhood : neighborhoods) {
    if (neighborhood.radius > 0) {
      least_radius = std::min(least_radius, neighborhood.radius);
    }
  }
  std::vector<double> weights;
  for (const Neighborhood& neighborhood : neighborhoods) {
    weights.push_back(neighborhood.radius > 0 ? least_radius / neighborhood.radius : 1);
  }
  return weights;
}

std::vector<NeighborhoodTest> run_tests(const Context& context, const TestDesign& design,
                                        const Matrix<float>& counts,
                                        const Matrix<double>& log_sizes,
                                        std::span<const double> weights) {
  std::vector<NeighborhoodTest> tests;
  std::vector<double> p_values;
  for (const stats::QuasiTest& test :
       stats::quasi_likelihood_tests(context, counts, design.matrix, design.tested, log_sizes)) {
    const double effect = test.coefficient * design.effect_per_coefficient;
    tests.push_back({design.tested == 1 ? effect : PosteriorRow::none, test.f, test.log_p});
    p_values.push_back(std::exp(test.log_p));
  }
  const std::vector<double> adjusted = stats::benjamini_hochberg(p_values, weights);
  for (std::size_t i = 0; i < tests.size(); ++i) {
    tests[i].fdr = adjusted[i];
  }
  return tests;
}

void require_memory(const Context& context, Index neighborhoods, Index samples) {
  // Three matrices of counts, and one each for the normalisation and the offsets.
  const Index bytes = neighborhoods * samples * Index{3 * sizeof(float) + 2 * sizeof(double)};
  if (bytes > context.memory_available()) {
    fail_input("{} neighbourhoods in {} samples need {}; raise --memory or sample fewer cells",
               neighborhoods, samples, format_bytes(bytes));
  }
}

}  // namespace
}  // namespace abundance

NeighborhoodResult test_neighborhoods(const Context& context, const NeighborhoodStudy& study,
                                      const NeighborhoodOptions& options) {
  using namespace abundance;
  validate(study, options);
  const Stage covering(context, "neighborhoods");
  const NamedDesigns designs = make_designs(context, study.design, options.hypotheses);
  const MatrixView<const double> points =
      study.latent.view().col_range(0, std::min(options.dimensions, study.latent.cols()));
  const NeighborGraph graph = nearest_neighbors(context, points, {.k = options.k});

  NeighborhoodResult result = {cover_with_neighborhoods(context, points, graph, options)};
  const std::span<Neighborhood> neighborhoods = result.neighborhoods;
  if (study.tree) {
    label_with_nodes(study, options.node_share, neighborhoods);
  }
  std::vector<Index> samples(study.design.samples.size());
  std::iota(samples.begin(), samples.end(), 0);
  require_memory(context, std::ssize(neighborhoods), std::ssize(samples));
  result.counts = count_members(study, neighborhoods, samples, false);
  const std::vector<double> weights = spatial_weights(neighborhoods);

  const Stage fitting(context, "fit");
  for (const auto& [name, design] : designs) {
    Matrix<float> counts = count_members(study, neighborhoods, design.row_of_sample, false);
    const Matrix<double> log_sizes = pooled_log_sizes(context, counts, points, neighborhoods);
    result.tests.push_back(
        {.hypothesis = name,
         .versus_total = run_tests(context, design, counts, log_sizes, weights),
         .milo = run_tests(context, design, counts, tmm_log_sizes(context, counts), weights)});
    if (study.tree) {
      counts = count_members(study, neighborhoods, design.row_of_sample, true);
      result.tests.back().versus_parent =
          run_tests(context, design, counts, log_node_sizes(study, neighborhoods, design), weights);
    }
  }
  return result;
}

}  // namespace cellwarp
