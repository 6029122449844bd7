#include "cellwarp/genotypes.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace cellwarp {

GenotypesInMemory::GenotypesInMemory(std::vector<std::string> samples,
                                     std::vector<GenotypeBlock> blocks)
    : samples_(std::move(samples)), blocks_(std::move(blocks)) {
  const auto is_call = [](Call call) { return call <= missing_call; };
  const auto is_dosage = [](Dosage dosage) {
    return dosage >= missing_dosage && dosage <= 2 * dosage_per_allele;
  };
  std::erase_if(blocks_, [](const GenotypeBlock& block) { return block.variants.empty(); });
  for (const GenotypeBlock& block : blocks_) {
    const Index rows = block.has_dosages() ? block.dosages.rows() : block.calls.rows();
    const Index cols = block.has_dosages() ? block.dosages.cols() : block.calls.cols();
    if (rows != std::ssize(block.variants) || cols != std::ssize(samples_)) {
      fail_input("a block of chromosome {} has {} x {} genotypes for {} variants and {} samples",
                 block.chromosome, rows, cols, block.variants.size(), samples_.size());
    }
    if (!std::ranges::all_of(block.calls.values(), is_call) ||
        !std::ranges::all_of(block.dosages.values(), is_dosage)) {
      fail_input(
          "a block of chromosome {} has a genotype that is neither 0 to 2 copies nor missing",
          block.chromosome);
    }
  }
}

bool GenotypesInMemory::next(GenotypeBlock& block) {
  if (next_block_ == blocks_.size()) {
    return false;
  }
  block = blocks_[next_block_++];
  report_.records += std::ssize(block.variants);
  report_.records_with_dosages += block.dosages.rows();
  return true;
}

void GenotypesInMemory::rewind() {
  next_block_ = 0;
  report_ = {};
}

}  // namespace cellwarp
