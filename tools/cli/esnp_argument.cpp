#include "esnp_argument.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "io/name_join.hpp"
#include "label_tables.hpp"

namespace cellwarp::cli {
namespace {

void take_variants(const Context& context, const std::string& path, std::vector<Region>& regions) {
  const std::vector<Region> variants = read_regions(context, path);
  const std::vector<Index> matches = io::match_names(names_of(regions), names_of(variants));
  if (std::ranges::max(matches) < 0) {
    fail_input("{} shares no region with the walk: {}", path,
               io::explain_mismatch(names_of(regions), names_of(variants)));
  }
  for (std::size_t i = 0; i < regions.size(); ++i) {
    if (matches[i] >= 0) {
      std::string gene = std::move(regions[i].gene);
      regions[i] = variants[matches[i]];
      regions[i].gene = std::move(gene);
    }
  }
}

LabelledRegions of_divergent_genes(const LabelledRegions& all) {
  const auto is_kept = [&](const Region& region) {
    return all.divergent_genes.contains(region.gene);
  };
  LabelledRegions kept{
      .nodes = all.nodes,
      .divergent_genes = all.divergent_genes,
      .z = Matrix<double>(std::ranges::count_if(all.regions, is_kept), all.z.cols())};
  for (Index i = 0; i < std::ssize(all.regions); ++i) {
    if (is_kept(all.regions[i])) {
      std::ranges::copy(all.z.row(i), kept.z.row(std::ssize(kept.regions)).begin());
      kept.regions.push_back(all.regions[i]);
      kept.labels.push_back(all.labels[i]);
    }
  }
  return kept;
}

}  // namespace

void EsnpArgument::declare(Options& options, bool needs_labels) {
  options.input("--walk", walk_, "Result folder of cellwarp walk, for the eSNPs and their labels")
      .named("DIR")
      .is_required = needs_labels;
  if (!needs_labels) {
    options.input("--regions", regions_,
                  "The eSNPs as BED, VCF or a table; with --walk, their places and alleles");
  }
  options.flag("--published", published_,
               "Take labels and divergent genes from the published rules");
  options.flag("--divergent-only", divergent_only_, "Keep only the eSNPs of divergent genes");
}

LabelledRegions EsnpArgument::read(const Context& context) const {
  if (walk_.empty()) {
    if (regions_.empty() || published_ || divergent_only_) {
      fail_input("give --walk{}", regions_.empty()
                                      ? " or --regions"
                                      : ", which --published and --divergent-only need");
    }
    LabelledRegions esnps{.regions = read_regions(context, regions_)};
    esnps.labels.assign(esnps.regions.size(), no_label);
    return esnps;
  }
  LabelledRegions esnps = read_walk_folder(context, walk_, published_);
  if (!regions_.empty()) {
    take_variants(context, regions_, esnps.regions);
  }
  if (divergent_only_ && esnps.divergent_genes.empty()) {
    fail_input("{} has no divergent gene; leave out --divergent-only", walk_);
  }
  return divergent_only_ ? of_divergent_genes(esnps) : esnps;
}

}  // namespace cellwarp::cli
