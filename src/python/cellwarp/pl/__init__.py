"""Plots of `Results`, in matplotlib. Each function returns its figure."""

from cellwarp.pl.abundance import forest, predictive_checks
from cellwarp.pl.de import concordance, volcano, within_between
from cellwarp.pl.eqtl import genotype_boxes, lead_distances, locus
from cellwarp.pl.hotspot import local_correlations, module_scores
from cellwarp.pl.pvalues import qq
from cellwarp.pl.walk import divergent_upset, label_tree, region_umap

__all__ = [
    "concordance",
    "divergent_upset",
    "forest",
    "genotype_boxes",
    "label_tree",
    "lead_distances",
    "local_correlations",
    "locus",
    "module_scores",
    "predictive_checks",
    "qq",
    "region_umap",
    "volcano",
    "within_between",
]
