#include <algorithm>
#include <numeric>
#include <vector>

#include "backend/association.hpp"
#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"
#include "backend/dense.hpp"
#include "kernels/correlation_scan.cuh"
#include "kernels/genotype_products.cuh"
#include "kernels/permutation_null.cuh"

namespace cellwarp::gpu {
namespace {

/// Permutations are made this many values at a time: 10,000 of 1,000 donors in one go.
constexpr Index permuted_values_per_pass = Index{1} << 24;
/// More than the scan's rounding can take off a correlation.
constexpr float screening_margin = 1e-4F;

class SplitBuffer {
 public:
  SplitBuffer(Backend& backend, Index rows, Index cols)
      : high_(backend, round_up(rows, scan_tile), round_up(cols, scan_depth)),
        low_(backend, high_.rows(), high_.cols()) {}

  Index rows() const { return high_.rows(); }
  SplitMatrix view() const { return {high_.matrix(), low_.matrix()}; }

 private:
  DeviceBuffer<__half> high_;
  DeviceBuffer<__half> low_;
};

/// Selected variants, ready for the tensor cores.
class VariantScan {
 public:
  VariantScan(CudaBackend& backend, const ScaledGenotypes& variants,
              const std::vector<Index>& selected)
      : backend_(backend),
        values_(backend, std::ssize(selected), variants.genotypes.donors()),
        scales_(backend, values_.rows()),
        has_low_part_(backend, values_.rows() / scan_tile) {
    has_low_part_.zero();
    launch(backend_, "split_variants", split_variants_kernel, warps_for(values_.rows()), variants,
           to_device(backend, selected).span(), view());
  }

  template <class Reducer>
  void correlate(DeviceMatrix<const float> vectors, const Reducer& reducer) const {
    const SplitBuffer split(backend_, vectors.rows(), vectors.cols());
    launch(backend_, "split_vectors", split_vectors_kernel, warps_for(split.rows()), vectors,
           split.view());
    const LaunchShape shape = {.blocks = split.rows() / scan_tile,
                               .threads = scan_threads,
                               .shared_bytes = scan_shared_bytes,
                               .block_rows = values_.rows() / scan_tile};
    launch(backend_, "correlation_scan", correlation_scan_kernel<Reducer>, shape, view(),
           split.view(), reducer);
  }

 private:
  SplitVariants view() const { return {values_.view(), scales_.span(), has_low_part_.span()}; }

  CudaBackend& backend_;
  SplitBuffer values_;
  DeviceBuffer<float> scales_;
  DeviceBuffer<unsigned> has_low_part_;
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

  void raise_maxima(const ScaledGenotypes& variants, const PermutedPhenotype& phenotype,
                    std::span<const VariantRange> windows, DeviceMatrix<float> maxima) override {
    const WindowStretches stretches(windows);
    std::vector<Index> selected;
    std::vector<std::int32_t> stretch_of_row;
    for (std::int32_t stretch = 0; stretch < stretches.count(); ++stretch) {
      const Index end = stretches.covered[stretch] ? stretches.edges[stretch + 1] : 0;
      for (Index variant = stretches.edges[stretch]; variant < end; ++variant) {
        selected.push_back(variant);
        stretch_of_row.push_back(stretch);
      }
    }
    if (selected.empty()) {
      return;
    }
    stretch_of_row.resize(round_up(std::ssize(selected), scan_tile), stretch_of_row.back());

    const auto row_stretches = to_device(backend_, stretch_of_row);
    const auto runs = to_device(backend_, stretches.runs);
    const VariantScan scan(backend_, variants, selected);
    DeviceBuffer<unsigned> largest(backend_, stretches.count(), maxima.cols());
    largest.zero();
    const Index step = round_up(permuted_values_per_pass / phenotype.values.size(), scan_tile);
    for (Index first = 0; first < maxima.cols(); first += step) {
      const Index count = std::min(step, maxima.cols() - first);
      const DeviceBuffer<float> residuals = permute_and_project(phenotype, first, count);
      scan.correlate(residuals.matrix(), StretchMaximum{row_stretches.span(),
                                                        largest.matrix().col_range(first, count)});
    }
    launch(backend_, "raise_window_maxima", raise_window_maxima_kernel,
           threads_for(runs.size() * maxima.cols()), largest.matrix(), runs.span(), maxima);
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
    std::vector<Index> all(variants.genotypes.variants());
    std::iota(all.begin(), all.end(), 0);
    // Variants that are left out have a correlation of 0, which must not pass.
    const float threshold = std::max(min_correlation - screening_margin, 0.0F);
    VariantScan(backend_, variants, all)
        .correlate(phenotypes, ThresholdBits{threshold, phenotypes.rows(), hits});
  }

 private:
  template <class Real>
  void launch_products(const DeviceGenotypes& genotypes, GenotypePower power,
                       DeviceMatrix<const Real> vectors, DeviceMatrix<Real> products) {
    const LaunchShape shape = {.blocks = ceil_div(genotypes.variants(), product_variants),
                               .threads = product_threads,
                               .block_rows = ceil_div(vectors.rows(), product_vectors)};
    launch(backend_, "genotype_product", genotype_product_kernel<Real>, shape, genotypes,
           power == GenotypePower::second, vectors, products);
  }

  DeviceBuffer<float> permute_and_project(const PermutedPhenotype& phenotype, Index first,
                                          Index count) {
    DeviceBuffer<float> permuted(backend_, count, phenotype.values.size());
    launch(backend_, "permute", permute_kernel, warps_for(count), phenotype.values,
           phenotype.permutations.row_range(first, count), permuted.matrix());
    const DeviceBuffer<float> loadings(backend_, count, phenotype.basis.rows());
    auto& dense = backend_.primitives<DensePrimitives>();
    dense.multiply(permuted.matrix(), phenotype.basis, loadings.matrix(), {.transpose_b = true});
    dense.multiply(loadings.matrix(), phenotype.basis, permuted.matrix(), {.scale = -1, .keep = 1});
    return permuted;
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_association(CudaBackend& backend) {
  backend.provide<AssociationPrimitives>(std::make_unique<CudaAssociation>(backend));
}

}  // namespace cellwarp::gpu
