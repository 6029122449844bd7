#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "cellwarp/hotspot.hpp"

namespace cellwarp {
namespace {

void sort_by_z(std::span<const GeneAutocorrelation> genes, std::vector<Index>& order) {
  std::ranges::stable_sort(order, {}, [&](Index gene) {
    return std::isnan(genes[gene].z) ? std::numeric_limits<double>::infinity() : -genes[gene].z;
  });
}

void keep_first(std::vector<Index>& order, Index count) {
  order.resize(std::clamp<Index>(count, 0, std::ssize(order)));
}

}  // namespace

std::string_view to_string(GeneStatus status) {
  switch (status) {
    case GeneStatus::constant:
      return "constant";
    case GeneStatus::always_detected:
      return "always_detected";
    case GeneStatus::explained:
      return "explained";
    case GeneStatus::ok:
      break;
  }
  return "ok";
}

std::vector<Index> genes_by_z(std::span<const GeneAutocorrelation> genes) {
  std::vector<Index> order(genes.size());
  std::iota(order.begin(), order.end(), 0);
  sort_by_z(genes, order);
  return order;
}

std::vector<Index> top_genes(std::span<const GeneAutocorrelation> genes, Index count) {
  std::vector<Index> order = genes_by_z(genes);
  std::erase_if(order, [&](Index gene) { return std::isnan(genes[gene].z); });
  keep_first(order, count);
  return order;
}

std::vector<Index> significant_genes(std::span<const GeneAutocorrelation> genes, double max_fdr,
                                     Index max_genes) {
  std::vector<Index> order = genes_by_z(genes);
  std::erase_if(order, [&](Index gene) { return !(genes[gene].calibrated.fdr < max_fdr); });
  if (std::ssize(order) > max_genes) {
    std::ranges::stable_sort(order, {},
                             [&](Index gene) { return genes[gene].calibrated.log10_pval; });
    keep_first(order, max_genes);
    sort_by_z(genes, order);
  }
  return order;
}

}  // namespace cellwarp
