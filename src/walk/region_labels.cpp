#include "walk/region_labels.hpp"

#include <cmath>
#include <limits>
#include <ranges>

#include "stats/false_discovery.hpp"

namespace cellwarp::walking {
namespace {

constexpr Index sites_per_task = 64;

/// Sums over each site's open cells of degree * basis, from which the influence on them follows.
class BasisSums {
 public:
  BasisSums(const Context& context, const Diffusion& diffusion, Index sites)
      : backend_(context.backend()),
        diffusion_(diffusion),
        sums_(backend_, sites, round_up(diffusion.basis.cols(), panel_granule)),
        panel_(backend_, std::min(band_width, diffusion.basis.rows()), sums_.cols()),
        degrees_(to_device(backend_, diffusion.cell_degrees | std::ranges::to<Array<float>>())) {
    sums_.zero();
    panel_.zero();
    // Sites differ far less than their common level, which float32 sums would waste digits on.
    const Matrix<float> sample =
        to_host(backend_, diffusion.basis.matrix().row_range(0, panel_.rows()));
    for (Index col = 0; col < sample.cols(); ++col) {
      double sum = 0;
      for (Index cell = 0; cell < sample.rows(); ++cell) {
        sum += diffusion.cell_degrees[cell] * sample(cell, col);
      }
      means_.push_back(static_cast<float>(sum / static_cast<double>(sample.rows())));
    }
    device_means_ = to_device(backend_, means_);
  }

  void add(Index first_cell, const graph::BinaryMatrix& open_cells) {
    const Index cells = open_cells.cols;
    const Index cols = std::ssize(means_);
    const DeviceMatrix<const float> means_in_every_row(device_means_.data(), cells, cols, 0);
    backend_.primitives<SparsePrimitives>().apply(
        diffusion_.basis.matrix().row_range(first_cell, cells), {},
        panel_.matrix().row_range(0, cells).col_range(0, cols),
        {.row_scale = degrees_.span().subspan(first_cell, cells),
         .addend = means_in_every_row,
         .addend_scale = -1});
    backend_.primitives<JaccardPrimitives>().add_product(
        graph::DeviceBinaryInput(backend_, open_cells).view(), panel_.matrix(), sums_.matrix());
  }

  void finish() { host_sums_ = to_host(backend_, std::exchange(sums_, {}).matrix()); }

  void mean_influence(Index site, Index open_cells, std::span<float> influence) const {
    std::vector<double> totals(influence.size());
    for (Index col = 0; col < std::ssize(means_); ++col) {
      const double mean = means_[col] + host_sums_(site, col) / static_cast<double>(open_cells);
      for (Index node = 0; node < std::ssize(totals); ++node) {
        totals[node] += mean * diffusion_.from_labels(col, node);
      }
    }
    std::ranges::copy(totals, influence.begin());
  }

 private:
  Backend& backend_;
  const Diffusion& diffusion_;
  DeviceBuffer<double> sums_;
  DeviceBuffer<float> panel_;
  DeviceBuffer<float> degrees_;
  std::vector<float> means_;
  DeviceBuffer<float> device_means_;
  Matrix<double> host_sums_;
};

}  // namespace

RegionLabels label_regions(const Context& context, const OpenPeaks& open_peaks,
                           const RegionSites& sites, const HeldOutLabels& held_out,
                           double significance) {
  const LabelNodes& nodes = held_out.layout.nodes;
  NodeTest test(nodes, held_out.cells.labels.label_by_set, open_peaks.depths(), sites.size());
  BasisSums sums(context, held_out.diffusion, sites.size());
  open_peaks.for_each_block([&](Index first_cell, const graph::BinaryMatrix& block) {
    const graph::BinaryMatrix open_cells = open_cells_by_site(context, sites, block);
    sums.add(first_cell, open_cells);
    test.count(context, first_cell, open_cells);
  });
  sums.finish();

  std::vector<RegionLabel> site_labels(sites.size());
  parallel_ranges(context, sites.size(), sites_per_task, [&](Index begin, Index end, int) {
    for (Index site = begin; site < end; ++site) {
      site_labels[site] = test.test(site, held_out.without(sites.peaks[site]), significance);
      site_labels[site].peaks = std::ssize(sites.peaks[site]);
    }
  });

  const Index regions = std::ssize(sites.site_of_region);
  RegionLabels result{
      .labels = std::vector<RegionLabel>(regions),
      .influence = Matrix<float>(regions, nodes.size(), std::numeric_limits<float>::quiet_NaN())};
  std::vector<double> pvals(regions);
  parallel_ranges(context, regions, sites_per_task, [&](Index begin, Index end, int) {
    for (Index region = begin; region < end; ++region) {
      const Index site = sites.site_of_region[region];
      RegionLabel& label = result.labels[region];
      label = site == RegionSites::no_site ? RegionLabel{} : site_labels[site];
      pvals[region] = std::exp(label.log_pval);
      if (label.open_cells > 0) {
        sums.mean_influence(site, label.open_cells, result.influence.row(region));
      }
    }
  });
  const std::vector<double> fdr = stats::benjamini_hochberg(pvals);
  for (Index region = 0; region < regions; ++region) {
    result.labels[region].fdr = fdr[region];
  }
  return result;
}

}  // namespace cellwarp::walking
