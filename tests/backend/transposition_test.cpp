#include "cellwarp/hotspot.hpp"
#include "core/hold_counts.hpp"
#include "core/random_matrix.hpp"
#include "hotspot/gene_batches.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

/// Comes in small blocks, whatever is asked for.
class SmallBlocks final : public CountSource {
 public:
  SmallBlocks(SparseView matrix, Axis axis) : counts_(matrix, axis) {}

  CountShape shape() const override { return counts_.shape(); }
  void scan(const Context& context, Index max_entries,
            const std::function<void(const CountBlock&)>& visit) const override {
    counts_.scan(context, std::min<Index>(max_entries, 900), visit);
  }

 private:
  MemoryCounts counts_;
};

class HeldGenes : public test::DeviceTest {
 protected:
  std::unique_ptr<CountSource> hold(SparseView matrix, Axis axis) const {
    return hold_genes(context(), std::make_unique<SmallBlocks>(matrix, axis));
  }

  SparseMatrix rows_of(const CountSource& genes) const {
    return load_counts(context(), genes, Axis::features);
  }
};

TEST_P(HeldGenes, AreTheSameFromEitherOrientation) {
  struct Shape {
    Index cells;
    Index genes;
    double density;
  };
  for (const auto [cells, genes, density] :
       {Shape{1, 1, 1}, {9, 4, 0}, {150, 37, 0.2}, {5, 700, 0.9}, {33, 3, 1}}) {
    const SparseMatrix by_cell = random_sparse_counts(cells, genes, density, 9, Random(1));
    const SparseMatrix by_gene = transpose(Workers(1), by_cell);
    EXPECT_TRUE(rows_of(*hold(by_cell, Axis::cells)) == by_gene) << cells << " x " << genes;
    EXPECT_TRUE(rows_of(*hold(by_gene, Axis::features)) == by_gene) << cells << " x " << genes;
  }
}

TEST_P(HeldGenes, GiveAnySubset) {
  const SparseMatrix by_gene = random_sparse_counts(12, 40, 0.3, 9, Random(1));
  const auto held = hold(by_gene, Axis::features);
  const std::vector<Index> genes = {0, 3, 4, 5, 9, 11};
  EXPECT_TRUE(rows_of(hotspot::GeneSubset(context(), *held, genes).source()) ==
              select_features(context(), MemoryCounts(by_gene, Axis::features), genes));
}

INSTANTIATE_ON_ALL_DEVICES(HeldGenes);

}  // namespace
}  // namespace cellwarp
