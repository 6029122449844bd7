// Genotypes that a caller holds as arrays.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/arrays/node.hpp"
#include "io/genotypes/genotype_file.hpp"

namespace cellwarp::io {
namespace {

class GenotypeArrays final : public GenotypeFile {
 public:
  GenotypeArrays(const Context& context, NodePtr root)
      : context_(context),
        root_(std::move(root)),
        values_(root_->get("dosages")->numbers()),
        samples_(root_->get("samples")->strings()),
        ids_(root_->get("id")->strings()),
        chromosomes_(root_->get("chromosome")->strings()),
        effect_alleles_(root_->get("effect_allele")->strings()),
        other_alleles_(root_->get("other_allele")->strings()),
        positions_(root_->get("position")->values<Index>()) {
    const auto [fewest, most] = std::minmax({ids_.size(), chromosomes_.size(), positions_.size(),
                                             effect_alleles_.size(), other_alleles_.size()});
    if (fewest != most || values_->rows() != std::ssize(ids_) ||
        values_->cols() != std::ssize(samples_)) {
      root_->fail("the dosages must have a row for each variant and a column for each sample");
    }
  }

  const std::vector<std::string>& samples() const override { return samples_; }

  bool next(GenotypeBlock& block, GenotypeReport& report) override {
    const Index first = next_;
    if (first == values_->rows()) {
      return false;
    }
    const Index limit = std::min(values_->rows(), first + variants_per_block(values_->cols()));
    block.chromosome = chromosomes_[first];
    for (; next_ < limit && chromosomes_[next_] == block.chromosome; ++next_) {
      block.variants.push_back(
          {positions_[next_], ids_[next_], effect_alleles_[next_], other_alleles_[next_]});
    }

    Matrix<double> copies(next_ - first, values_->cols());
    values_->read(context_, first, copies.rows(), copies.data());
    check_range(copies, first);
    encode(copies, block);
    report.records += copies.rows();
    report.records_with_dosages += block.dosages.rows();
    return true;
  }

 private:
  /// tensorQTL writes -9 for a missing call, and older releases -1.
  static bool is_missing(double copies) {
    return std::isnan(copies) || copies == -9 || copies == -1;
  }

  void check_range(const Matrix<double>& copies, Index first) const {
    const auto is_stray = [](double value) {
      return !is_missing(value) && (value < 0 || value > 2);
    };
    const auto stray = std::ranges::find_if(copies.values(), is_stray);
    if (stray != copies.values().end()) {
      const Index position = stray - copies.values().begin();
      root_->fail(fmt::format(
          "variant {} has the dosage {} in {}. Give 0 to 2 copies, or NaN for a missing call",
          in_quotes(ids_[first + position / copies.cols()]), *stray,
          in_quotes(samples_[position % copies.cols()])));
    }
  }

  static void encode(const Matrix<double>& copies, GenotypeBlock& block) {
    const auto is_call = [](double value) {
      return is_missing(value) || value == std::floor(value);
    };
    if (std::ranges::all_of(copies.values(), is_call)) {
      block.calls = Matrix<Call>(copies.rows(), copies.cols());
      std::ranges::transform(copies.values(), block.calls.data(), [](double value) {
        return is_missing(value) ? missing_call : static_cast<Call>(value);
      });
      return;
    }
    block.dosages = Matrix<Dosage>(copies.rows(), copies.cols());
    std::ranges::transform(copies.values(), block.dosages.data(), [](double value) {
      return is_missing(value) ? missing_dosage
                               : static_cast<Dosage>(std::lround(value * dosage_per_allele));
    });
  }

  const Context& context_;
  NodePtr root_;
  std::unique_ptr<NumericArray> values_;
  std::vector<std::string> samples_;
  std::vector<std::string> ids_;
  std::vector<std::string> chromosomes_;
  std::vector<std::string> effect_alleles_;
  std::vector<std::string> other_alleles_;
  std::vector<Index> positions_;
  Index next_ = 0;
};

}  // namespace

std::unique_ptr<GenotypeFile> open_genotype_arrays(const Context& context, NodePtr root) {
  return std::make_unique<GenotypeArrays>(context, std::move(root));
}

}  // namespace cellwarp::io
