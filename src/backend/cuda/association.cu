#include <algorithm>
#include <memory>

#include "backend/association.hpp"
#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"
#include "backend/cuda/libraries.hpp"
#include "kernels/correlation_scan.cuh"
#include "kernels/genotype_products.cuh"
#include "kernels/permutation_null.cuh"

namespace cellwarp::gpu {
namespace {

/// These bound a pass. 10,000 permutations of 1,000 donors against 13,000 variants take one.
constexpr Index vector_values_per_pass = Index{1} << 24;
constexpr Index scores_per_pass = Index{1} << 27;
/// Rows of whole cache lines let cuBLAS use its fastest kernels.
constexpr Index halves_per_line = 64;
constexpr Index hits_per_word = AssociationPrimitives::hits_per_word;

/// About as many rows as hold `values`, in whole words of hits.
Index rows_within(Index values, Index cols) {
  return round_up(ceil_div(values, std::max<Index>(cols, 1)), hits_per_word);
}

/// Variants that are ready for the tensor cores, and room for their scores against some vectors.
class VariantScores {
 public:
  VariantScores(CudaBackend& backend, const ScaledGenotypes& variants, Index vectors)
      : backend_(backend),
        all_(variants),
        rounded_(backend, round_up(variants.scales.size(), halves_per_line),
                 round_up(variants.genotypes.donors(), halves_per_line)),
        gains_(backend, rounded_.rows()),
        scores_(backend, std::min(vectors, rows_within(scores_per_pass, rounded_.rows())),
                rounded_.rows()) {
    launch(backend_, "round_variants", round_variants_kernel, warps_for(rounded_.rows()), view());
  }

  ScannedVariants view() const { return {all_, rounded_.matrix(), gains_.span()}; }
  Index padded_donors() const { return rounded_.cols(); }

  /// Calls `use(scores, first_vector, first_variant)` on blocks that cover all vectors and `range`.
  /// Each starts at a whole word of hits.
  template <class Use>
  void for_each_block(DeviceMatrix<const __half> vectors, VariantRange range,
                      const Use& use) const {
    const Index first_variant = range.begin / halves_per_line * halves_per_line;
    const Index width = round_up(range.end, halves_per_line) - first_variant;
    const Index fitting = scores_.size() / width;
    const Index step =
        fitting >= vectors.rows() ? fitting : fitting / hits_per_word * hits_per_word;
    for (Index first = 0; first < vectors.rows(); first += step) {
      const DeviceMatrix<__half> scores =
          scores_.matrix(std::min(step, vectors.rows() - first), width);
      backend_.libraries().multiply_halves(vectors.row_range(first, scores.rows()),
                                           rounded_.matrix().row_range(first_variant, width),
                                           scores);
      use(scores, first, first_variant);
    }
  }

 private:
  CudaBackend& backend_;
  ScaledGenotypes all_;
  DeviceBuffer<__half> rounded_;
  DeviceBuffer<float> gains_;
  DeviceBuffer<__half> scores_;
};

/// Small blocks spread a few thousand warps evenly over the multiprocessors.
LaunchShape warps_for_tiles(Index rows, Index block_rows = 1) {
  constexpr int warps = 2;
  return {.blocks = ceil_div(rows, warps * tile_rows),
          .threads = warps * warp_size,
          .block_rows = block_rows};
}

class CudaPermutationScan final : public PermutationScan {
 public:
  CudaPermutationScan(CudaBackend& backend, const ScaledGenotypes& variants,
                      const DonorPermutations& permutations)
      : backend_(backend),
        permutations_(permutations),
        variants_(backend, variants, permutations.orders.rows()),
        values_(backend,
                std::min(round_up(permutations.orders.rows(), tile_rows),
                         rows_within(vector_values_per_pass, variants_.padded_donors())),
                variants_.padded_donors()),
        rounded_(backend, values_.rows(), values_.cols()),
        lengths_(backend, values_.rows()),
        loadings_(backend, values_.rows(), permutations.basis.rows()) {}

  void raise_maxima(DeviceSpan<const float> phenotype, std::span<const VariantRange> windows,
                    DeviceMatrix<float> maxima) override {
    for (Index first = 0; first < maxima.cols(); first += values_.rows()) {
      const Index count = std::min(values_.rows(), maxima.cols() - first);
      launch(backend_, "permute_and_project", permute_and_project_kernel, warps_for_tiles(count),
             phenotype,
             DonorPermutations{permutations_.orders.row_range(first, count), permutations_.basis},
             residuals());
      // Each run of overlapping windows takes one product.
      for (Index next = 0; next < std::ssize(windows);) {
        const Index run = next;
        VariantRange hull = windows[run];
        for (; next < std::ssize(windows) && windows[next].begin <= hull.end; ++next) {
          hull = {std::min(hull.begin, windows[next].begin), std::max(hull.end, windows[next].end)};
        }
        if (hull.size() > 0) {
          scan_run(hull, windows.subspan(run, next - run),
                   maxima.row_range(run, next - run).col_range(first, count));
        }
      }
    }
  }

 private:
  PermutedResiduals residuals() const {
    return {values_.matrix(), rounded_.matrix(), lengths_.span(), loadings_.matrix()};
  }

  void scan_run(VariantRange hull, std::span<const VariantRange> windows,
                DeviceMatrix<float> maxima) const {
    const auto raise = [&](DeviceMatrix<const __half> scores, Index permutation, Index variant) {
      for (Index first = 0; first < std::ssize(windows); first += WindowList::capacity) {
        WindowList list = {};
        for (; list.count < WindowList::capacity && first + list.count < std::ssize(windows);
             ++list.count) {
          list.begins[list.count] = static_cast<int>(windows[first + list.count].begin);
          list.ends[list.count] = static_cast<int>(windows[first + list.count].end);
        }
        launch(backend_, "raise_maxima", raise_maxima_kernel, warps_for(scores.rows() * list.count),
               variants_.view(), residuals(),
               ScoreBlock{scores, permutation, static_cast<int>(variant)}, list,
               maxima.row_range(first, list.count));
      }
    };
    variants_.for_each_block(rounded_.matrix().row_range(0, maxima.cols()), hull, raise);
  }

  CudaBackend& backend_;
  DonorPermutations permutations_;
  VariantScores variants_;
  DeviceBuffer<float> values_;
  DeviceBuffer<__half> rounded_;
  DeviceBuffer<float> lengths_;
  DeviceBuffer<float> loadings_;
};

class CudaAssociation final : public AssociationPrimitives {
 public:
  explicit CudaAssociation(CudaBackend& backend) : backend_(backend) {}

  void multiply(const DeviceGenotypes& genotypes, GenotypePower power,
                DeviceMatrix<const double> vectors, DeviceMatrix<double> products) override {
    launch_products(genotypes, power, vectors, products);
  }

  void multiply(const DeviceGenotypes& genotypes, GenotypePower power,
                DeviceMatrix<const float> vectors, DeviceMatrix<float> products) override {
    launch_products(genotypes, power, vectors, products);
  }

  void combine(const DeviceGenotypes& genotypes, DeviceSpan<const double> coefficients,
               DeviceSpan<double> sum) override {
    const DeviceBuffer<double> partial(backend_, ceil_div(genotypes.variants(), combined_variants),
                                       sum.size());
    launch(backend_, "combine_variants", combine_variants_kernel, threads_for(partial.size()),
           genotypes, coefficients, partial.matrix());
    launch(backend_, "add_runs", add_runs_kernel, threads_for(sum.size()), partial.matrix(), sum);
  }

  std::unique_ptr<PermutationScan> prepare_scan(const ScaledGenotypes& variants,
                                                const DonorPermutations& permutations) override {
    return std::make_unique<CudaPermutationScan>(backend_, variants, permutations);
  }

  void summarise_nulls(DeviceMatrix<const float> maxima, double df,
                       DeviceSpan<const double> observed_r2,
                       DeviceSpan<NullSummary> summaries) override {
    launch(backend_, "summarise_null", summarise_null_kernel,
           {.blocks = maxima.rows(), .threads = summary_threads}, maxima, df, observed_r2,
           summaries);
  }

  void screen_pairs(const ScaledGenotypes& variants, DeviceMatrix<const float> phenotypes,
                    float min_correlation, DeviceMatrix<std::uint32_t> hits) override {
    if (hits.empty()) {
      return;
    }
    const VariantScores scan(backend_, variants, phenotypes.rows());
    const DeviceBuffer<__half> rounded(backend_, phenotypes.rows(), scan.padded_donors());
    launch(backend_, "round_vectors", round_vectors_kernel, warps_for(phenotypes.rows()),
           phenotypes, rounded.matrix());
    const auto mark = [&](DeviceMatrix<const __half> scores, Index first, Index /*variant*/) {
      const DeviceMatrix<std::uint32_t> words =
          hits.row_range(first / hits_per_word, ceil_div(scores.rows(), hits_per_word));
      launch(backend_, "mark_hits", mark_hits_kernel, threads_for(words.rows() * words.cols()),
             scan.view(), scores, min_correlation, words);
    };
    scan.for_each_block(rounded.matrix(), {0, hits.cols()}, mark);
  }

 private:
  template <class Real>
  void launch_products(const DeviceGenotypes& genotypes, GenotypePower power,
                       DeviceMatrix<const Real> vectors, DeviceMatrix<Real> products) {
    const LaunchShape shape =
        warps_for_tiles(genotypes.variants(), ceil_div(vectors.rows(), tile_cols));
    launch(backend_, "genotype_product", genotype_product_kernel<Real>, shape, genotypes,
           power == GenotypePower::second, vectors, products);
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_association(CudaBackend& backend) {
  backend.provide<AssociationPrimitives>(std::make_unique<CudaAssociation>(backend));
}

}  // namespace cellwarp::gpu
