// Genotypes in linkage disequilibrium, and the donors' phenotypes.
//
// Every haplotype is a mosaic of 64 founders. Locally the founders are related by a random tree,
// and a variant is a mutation on one of its branches. Any stretch can be drawn on its own.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "simulate/draws.hpp"

namespace cellwarp {
namespace {

using namespace simulate;

constexpr int founders = 64;
constexpr Index variants_per_genealogy = 100;
/// Haplotypes change founder only at multiples of this many variants, every `steps_per_segment`.
constexpr Index variants_per_step = 32;
constexpr Index steps_per_segment = 8;
/// The share of genotypes that differ from their founders', which keeps LD from being perfect.
constexpr double mutation_rate = 0.002;

/// The founders that carry the ALT allele, one bit each.
std::uint64_t carriers(const StudyDesign& design, Index variant, Random& random) {
  constexpr double chance_to_descend = 0.55;
  constexpr int smallest_clade = 4;
  const Random genealogy = stream(design, Draw::genealogy, variant / variants_per_genealogy);
  int first = 0;
  int count = founders;
  do {
    // Each clade of this genealogy always splits in the same place, near its middle.
    Random split = genealogy.fork(first * (founders + 1) + count);
    const int left = count / 4 + static_cast<int>(pick(split, count / 2 + 1));
    const bool goes_left = pick(random, 2) == 0;
    first += goes_left ? 0 : left;
    count = goes_left ? left : count - left;
  } while (count >= 2 * smallest_clade && random.uniform() < chance_to_descend);

  const std::uint64_t clade = ((std::uint64_t{1} << count) - 1) << first;
  return std::rotl(clade, static_cast<int>(genealogy.bits_at(0) % founders));
}

void copied_founders(const StudyDesign& design, Index step, std::vector<std::uint8_t>& copied) {
  const Random random = stream(design, Draw::haplotype);
  const Index haplotypes = std::ssize(copied);
  for (Index haplotype = 0; haplotype < haplotypes; ++haplotype) {
    const Index segment = (step + haplotype / 2) / steps_per_segment;
    copied[haplotype] = random.bits_at(segment * haplotypes + haplotype) % founders;
  }
}

}  // namespace

SimulatedVariant SimulatedStudy::variant(Index number) const {
  constexpr std::string_view bases = "ACGT";
  Random random = stream(design_, Draw::variant, number).fork(1);
  const Interval slot = Slots(design_, design_.variants).slot(number);
  const Index position =
      slot.start + 1 + static_cast<Index>(random.bits() % (slot.end - slot.start));
  const Index ref = pick(random, 4);
  return {slot.chromosome, position, fmt::format("variant{}", number + 1), bases[ref],
          bases[(ref + 1 + pick(random, 3)) % 4]};
}

void SimulatedStudy::genotypes(Index first, MatrixView<std::uint8_t> calls) const {
  const Index donors = design_.donors;
  std::vector<std::uint8_t> copied(2 * donors);
  for (Index i = 0; i < calls.rows; ++i) {
    const Index variant = first + i;
    if (i == 0 || variant % variants_per_step == 0) {
      copied_founders(design_, variant / variants_per_step, copied);
    }
    Random random = stream(design_, Draw::variant, variant);
    const std::uint64_t clade = carriers(design_, variant, random);
    std::array<std::uint8_t, founders> alleles{};
    for (int founder = 0; founder < founders; ++founder) {
      alleles[founder] = (clade >> founder) & 1;
    }

    std::uint8_t* row = calls.row(i).data();
    const std::uint8_t* pairs = copied.data();
    for (Index donor = 0; donor < donors; ++donor) {
      row[donor] = alleles[pairs[2 * donor]] + alleles[pairs[2 * donor + 1]];
    }

    const auto mutations =
        static_cast<Index>(mutation_rate * static_cast<double>(donors) + random.uniform());
    for (Index k = 0; k < mutations; ++k) {
      std::uint8_t& call = row[pick(random, donors)];
      call = call == 1 ? 0 : 1;
    }
  }
}

std::vector<double> SimulatedStudy::dosages(Index variant,
                                            std::span<const std::uint8_t> calls) const {
  constexpr Index one_uncertain_in = 4;
  constexpr Index largest_error_in_thousandths = 300;
  Random random = stream(design_, Draw::dosage, variant);
  std::vector<double> dosages;
  dosages.reserve(calls.size());
  for (const std::uint8_t call : calls) {
    const Index error =
        pick(random, one_uncertain_in) == 0 ? pick(random, largest_error_in_thousandths) : 0;
    const bool errs_upward = call == 0 || (call == 1 && error % 2 == 0);
    dosages.push_back(call + static_cast<double>(errs_upward ? error : -error) / 1000);
  }
  return dosages;
}

std::vector<std::string> SimulatedStudy::covariate_names() const {
  return numbered("covariate", design_.covariates);
}

Matrix<double> SimulatedStudy::covariates() const {
  Matrix<double> values(design_.covariates, design_.donors);
  for (Index k = 0; k < values.rows(); ++k) {
    Random random = stream(design_, Draw::covariate, k);
    std::ranges::generate(values.row(k), [&] { return random.normal(); });
  }
  return values;
}

Matrix<double> SimulatedStudy::phenotypes(const Context& context) const {
  const Stage stage(context, "simulate");
  const Matrix<double> known = covariates();
  // Together the covariates explain as much as the noise.
  const double loading_sd = 1 / std::sqrt(static_cast<double>(std::max<Index>(known.rows(), 1)));
  Matrix<double> values(design_.genes, design_.donors);

  parallel_for(context, design_.genes, [&](Index gene, int) {
    Random random = stream(design_, Draw::phenotype, gene);
    const std::span<double> row = values.row(gene);
    const auto add = [&](double weight, auto term) {
      for (Index donor = 0; donor < design_.donors; ++donor) {
        row[donor] += weight * term[donor];
      }
    };
    std::ranges::generate(row, [&] { return random.normal(); });
    for (Index k = 0; k < known.rows(); ++k) {
      add(loading_sd * random.normal(), known.row(k));
    }
    if (truth_[gene].causal_variant != GeneTruth::none) {
      Matrix<std::uint8_t> calls(1, design_.donors);
      genotypes(truth_[gene].causal_variant, calls.view());
      add(truth_[gene].slope, calls.row(0));
    }
  });
  return values;
}

}  // namespace cellwarp
