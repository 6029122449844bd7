// The donors, cell types and genes of a study, and what is planted in them.

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "simulate/draws.hpp"

namespace cellwarp {
namespace {

using namespace simulate;

const StudyDesign& checked(const StudyDesign& design) {
  constexpr Index largest = 2'000'000'000;
  const auto [least, most] =
      std::minmax({design.donors, design.cell_types, design.genes, design.chromosomes, design.cells,
                   design.latent_dimensions, design.variants, design.atac_cells, design.peaks,
                   design.fragments});
  if (least < 1 || most > largest ||
      std::min({design.modules, design.covariates, design.regions}) < 0) {
    fail_input("every size of a simulated study must be between 1 and {}", largest);
  }
  if (!(design.density > 0 && design.density < 1 && design.eqtl_share >= 0 &&
        design.eqtl_share <= 0.5 && design.differential_share >= 0 &&
        design.differential_share <= 0.5)) {
    fail_input("the density must be between 0 and 1, and the shares of genes between 0 and 0.5");
  }
  if (design.modules >= design.latent_dimensions) {
    fail_input(
        "{} modules need at least {} latent dimensions. Raise --latent-dimensions or lower "
        "--modules",
        design.modules, design.modules + 1);
  }
  if (design.chromosomes > std::min({design.genes, design.variants, design.peaks})) {
    fail_input(
        "{} chromosomes need at least as many genes, variants and peaks. Lower --chromosomes",
        design.chromosomes);
  }
  constexpr Index narrowest_slot = 4;
  if (Slots(design, std::max({design.genes, design.variants, design.peaks})).width() <
      narrowest_slot) {
    fail_input(
        "a genome of {} bases is too short for its genes, variants and peaks. Raise "
        "--genome-length",
        design.genome_length);
  }
  return design;
}

/// Halves the cell types again and again. Nodes are numbered in preorder.
Tree balanced_tree(const std::vector<std::string>& types) {
  struct Clade {
    Index parent;
    Index first;
    Index count;
  };
  std::vector<Index> parents;
  std::vector<std::string> names;
  std::vector<Clade> pending = {{Tree::no_parent, 0, std::ssize(types)}};
  while (!pending.empty()) {
    const auto [parent, first, count] = pending.back();
    pending.pop_back();
    const Index node = std::ssize(parents);
    parents.push_back(parent);
    names.push_back(count == 1 ? types[first]
                               : fmt::format("clade{}to{}", first + 1, first + count));
    if (count > 1) {
      pending.push_back({node, first + count / 2, count - count / 2});
      pending.push_back({node, first, count / 2});
    }
  }
  return {std::move(parents), std::move(names)};
}

std::vector<Column> draw_donor_columns(const StudyDesign& design) {
  Factor sex{.levels = {"F", "M"}};
  Factor condition{.levels = {"control", "case"}};
  std::vector<double> ages;
  for (Index donor = 0; donor < design.donors; ++donor) {
    Random random = stream(design, Draw::donor, donor);
    sex.codes.push_back(static_cast<std::int32_t>(pick(random, 2)));
    ages.push_back(std::floor(between(random, 20, 80)));
    condition.codes.push_back(is_case(donor) ? 1 : 0);
  }
  return {Column("sex", std::move(sex)), Column("age", std::move(ages)),
          Column("condition", std::move(condition))};
}

/// The better expressed `share` of the genes, shuffled. An effect in the others would barely show.
std::vector<Index> well_expressed(const std::vector<double>& abundance, double share,
                                  Random& random) {
  std::vector<Index> genes(abundance.size());
  std::iota(genes.begin(), genes.end(), 0);
  std::ranges::stable_sort(genes, std::greater(), [&](Index gene) { return abundance[gene]; });
  genes.resize(static_cast<std::size_t>(share * static_cast<double>(genes.size())));
  random.shuffle(genes.data(), std::ssize(genes));
  return genes;
}

double either_sign(Random& random, double size) {
  return pick(random, 2) == 0 ? size : -size;
}

}  // namespace

SimulatedStudy::SimulatedStudy(const StudyDesign& design)
    : design_(checked(design)),
      donors_(numbered("donor", design.donors)),
      donor_columns_(draw_donor_columns(design)),
      tree_(balanced_tree(numbered("type", design.cell_types))),
      cell_types_(numbered("type", design.cell_types)),
      truth_(design.genes) {
  const Slots slots(design, design.genes);
  for (std::string& id : numbered("gene", design.genes)) {
    const Index gene = std::ssize(genes_);
    Random random = stream(design, Draw::gene, gene);
    // Each gene starts in the middle of its slot, and runs to one end of it.
    const bool minus_strand = pick(random, 2) == 0;
    Interval body = slots.slot(gene);
    (minus_strand ? body.end : body.start) = body.start + slots.width() / 2;
    genes_.push_back({std::move(id), "", std::move(body), minus_strand});
    abundance_.push_back(fluctuation(random, 1.3));
  }
  plant_expression();
  plant_eqtls();
}

std::vector<std::string> SimulatedStudy::chromosomes() const {
  std::vector<std::string> names;
  for (Index number = 1; number <= design_.chromosomes; ++number) {
    names.push_back(fmt::format("chr{}", number));
  }
  return names;
}

void SimulatedStudy::plant_expression() {
  constexpr Index largest_module = 50;
  constexpr Index most_markers = 30;
  Random random = stream(design_, Draw::planting);
  const std::vector<Index> genes = well_expressed(abundance_, 0.3, random);
  const Index half = std::ssize(genes) / 2;
  const Index in_modules =
      design_.modules == 0 ? 0 : std::min(largest_module, half / design_.modules) * design_.modules;
  const Index markers = std::min(most_markers, half / design_.cell_types) * design_.cell_types;
  for (Index i = 0; i < in_modules; ++i) {
    truth_[genes[i]].module = i % design_.modules;
  }
  for (Index i = 0; i < markers; ++i) {
    truth_[genes[half + i]].marked_type = i % design_.cell_types;
  }

  std::vector<Index> differential = well_expressed(abundance_, 0.5, random);
  differential.resize(
      static_cast<std::size_t>(design_.differential_share * static_cast<double>(design_.genes)));
  for (const Index gene : differential) {
    truth_[gene].case_effect = either_sign(random, between(random, 0.4, 0.8));
  }
}

void SimulatedStudy::plant_eqtls() {
  constexpr Index candidates = 32;
  Random random = stream(design_, Draw::eqtl);
  std::vector<Index> genes = well_expressed(abundance_, 0.5, random);
  genes.resize(static_cast<std::size_t>(design_.eqtl_share * static_cast<double>(design_.genes)));
  const Slots gene_slots(design_, design_.genes);
  const Slots variant_slots(design_, design_.variants);
  Matrix<std::uint8_t> calls(candidates, design_.donors);

  for (const Index gene : genes) {
    // The causal variant is the commonest of those just past the gene's start.
    GeneTruth& truth = truth_[gene];
    const Index first = variant_slots.nearest(gene_slots, gene);
    const Index count = std::min(candidates, design_.variants - first);
    genotypes(first, calls.view().row_range(0, count));
    Index most_minor_alleles = 0;
    for (Index i = 0; i < count && variant(first + i).chromosome == genes_[gene].body.chromosome;
         ++i) {
      const Index alt_alleles = std::accumulate(calls.row(i).begin(), calls.row(i).end(), Index{0});
      const Index minor_alleles = std::min(alt_alleles, 2 * design_.donors - alt_alleles);
      if (minor_alleles > most_minor_alleles) {
        most_minor_alleles = minor_alleles;
        truth.causal_variant = first + i;
      }
    }
    if (truth.causal_variant == GeneTruth::none) {
      continue;
    }
    truth.allele_effect = either_sign(random, between(random, 0.5, 0.8));
    truth.slope = 1.5 * truth.allele_effect;
    truth.eqtl_type = pick(random, 3) == 0 ? pick(random, design_.cell_types) : GeneTruth::none;
  }
}

}  // namespace cellwarp
