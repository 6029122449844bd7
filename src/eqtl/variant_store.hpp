#pragma once

#include <algorithm>
#include <deque>
#include <limits>
#include <vector>

#include "eqtl/variant_panel.hpp"

namespace cellwarp::eqtl {

/// The blocks of one chromosome that are still needed.
class VariantStore {
 public:
  VariantStore(Index samples, Index budget) : samples_(samples), budget_(budget) {}

  Index size() const { return size_; }
  const std::string& chromosome() const { return blocks_.back().block.chromosome; }

  /// Each variant is held here and in a panel, and the back end's plan for it takes at most a byte
  /// more for each donor than either.
  Index bytes_per_variant() const { return samples_ * (3 * value_bytes_ + 1) + 600; }
  Index budget() const { return budget_; }
  Index batch_size() const {
    return std::min(
        {budget_ / 2 / bytes_per_variant(), max_batch_variants, max_batch_values / samples_});
  }

  void append(GenotypeBlock block, Index first_ordinal) {
    size_ += std::ssize(block.variants);
    value_bytes_ = block.has_dosages() ? Index{sizeof(Dosage)} : value_bytes_;
    blocks_.push_back({std::move(block), first_ordinal});
  }

  void drop_before(Index position) {
    while (!blocks_.empty() && blocks_.front().block.variants.back().position < position) {
      size_ -= std::ssize(blocks_.front().block.variants);
      blocks_.pop_front();
    }
  }
  void clear() { drop_before(std::numeric_limits<Index>::max()); }

  std::vector<StoredVariant> variants() const {
    std::vector<StoredVariant> rows;
    for (const auto& [block, first_ordinal] : blocks_) {
      for (Index row = 0; row < std::ssize(block.variants); ++row) {
        rows.push_back({&block.variants[row], block.has_dosages() ? nullptr : &block.calls(row, 0),
                        block.has_dosages() ? &block.dosages(row, 0) : nullptr,
                        first_ordinal + row});
      }
    }
    return rows;
  }

 private:
  /// Neighbouring batches repeat a window's worth of work, which is a tenth at this size.
  static constexpr Index max_batch_variants = Index{1} << 16;
  static constexpr Index max_batch_values = Index{1} << 28;

  struct Held {
    GenotypeBlock block;
    Index first_ordinal;
  };

  Index samples_;
  Index budget_;
  Index value_bytes_ = sizeof(Call);
  Index size_ = 0;
  std::deque<Held> blocks_;
};

}  // namespace cellwarp::eqtl
