"""What each figure shows."""

import anndata
import numpy as np
import pandas as pd
import pytest

import cellwarp as cw


@pytest.fixture(scope="module")
def labels(study, walk_inputs):
    return cw.tl.walk(study / "atac.h5ad", **walk_inputs)


def points(axes):
    return np.concatenate([dots.get_offsets() for dots in axes.collections])


def test_module_scores_follow_the_cells_by_name(rna):
    results = cw.tl.hotspot(rna, latent="X_pca", min_module_genes=5)
    places = pd.DataFrame(rna.obsm["X_pca"], rna.obs_names).iloc[::-1]
    dots = cw.pl.module_scores(results, places, modules=[2]).axes[0].collections[0]
    highest = results.module_scores["2"].idxmax()
    assert list(dots.get_offsets()[dots.get_array().argmax()]) == list(places.loc[highest][:2])
    with pytest.raises(cw.InputError, match="1800 x 2"):
        cw.pl.module_scores(results, np.zeros((5, 2)))


def test_qq_and_lead_distances(eqtl_inputs):
    results = cw.tl.eqtl(**eqtl_inputs, window=20_000, permutations=200)
    expected, observed = points(cw.pl.qq(results).axes[0]).T
    assert list(observed) == sorted(-results.genes["log10_pval"].dropna(), reverse=True)
    np.testing.assert_allclose(np.mean(10**-expected), 0.5)
    bars = cw.pl.lead_distances(results).axes[0].patches
    assert sum(bar.get_height() for bar in bars) == results.found["eGenes"]


def test_a_locus_and_its_lead_variants_boxes(eqtl_inputs, tmp_path):
    results = cw.tl.eqtl(**eqtl_inputs, window=20_000, mode="nominal", out=tmp_path)
    axes = cw.pl.locus(results).axes[0]
    lead = results.pairs.loc[results.pairs["log10_pval"].idxmin()]
    assert (axes.get_title(), axes.texts[0].get_text()) == (
        lead["phenotype_id"],
        lead["variant_id"],
    )
    assert len(points(axes)) == (results.pairs["phenotype_id"] == lead["phenotype_id"]).sum()

    inputs = eqtl_inputs["genotypes"], eqtl_inputs["phenotypes"]
    boxes = cw.pl.genotype_boxes(*inputs, lead["phenotype_id"], lead["variant_id"]).axes[0]
    copies, values = points(boxes).T
    assert copies.round().mean() / 2 == pytest.approx(lead["af"], rel=1e-6)
    assert np.sign(np.corrcoef(copies, values)[0, 1]) == np.sign(lead["slope"])
    assert boxes.get_xticklabels()[2].get_text().startswith(lead["effect_allele"])
    with pytest.raises(cw.InputError, match="no variant 'rs0'"):
        cw.pl.genotype_boxes(*inputs, lead["phenotype_id"], "rs0")


def test_the_tree_counts_every_cell_and_labelled_region(labels):
    tree, cells, regions = cw.pl.label_tree(labels).axes
    names = [text.get_text() for text in tree.texts]
    assert sorted(names) == sorted(labels.nodes.index)
    for axes, column in [(cells, labels.cells["node"]), (regions, labels.regions["label"])]:
        drawn = {name: bar.get_width() for name, bar in zip(names, axes.containers[0], strict=True)}
        assert drawn == {name: (column == name).sum() for name in names}


def test_the_upset_plot_counts_every_divergent_gene(labels):
    bars, grid = cw.pl.divergent_upset(labels).axes
    assert sum(bar.get_height() for bar in bars.patches) == labels.found["divergent_genes"] > 0
    assert all(len(line.get_ydata()) >= 2 for line in grid.lines)


def test_the_umap_has_every_scored_region(labels):
    pytest.importorskip("umap", reason="umap-learn is not installed")
    assert len(points(cw.pl.region_umap(labels).axes[0])) == labels.found["regions_scored"]


def test_the_forest_has_a_row_for_each_population_of_an_uneven_tree(rna, tmp_path):
    (tmp_path / "tree.nwk").write_text("((type1,type2)pair,type3);")
    columns = {"sample": "donor", "population": "cell_type", "hierarchy": tmp_path / "tree.nwk"}
    results = cw.tl.abundance(
        cells=rna, formula="~ age + sex", min_ess=100, out=tmp_path / "out", **columns
    )
    tree, _, against_all = cw.pl.forest(results, "age").axes
    names = [text.get_text() for text in tree.texts]
    assert names == ["pair", "type1", "type2", "type3"]
    changes = results.posterior.query("quantity == 'lfc_total' and covariate == 'age'")
    changes = changes.drop_duplicates("node").set_index("node").loc[names]
    for marks, column in zip(against_all.collections[2:], ["q50", "unpooled"], strict=True):
        assert list(marks.get_offsets()[:, 0]) == list(changes[column])

    checks = results.predictive.query("donors == 'new' and statistic == 'sd_log_share'")
    drawn = points(cw.pl.predictive_checks(results).axes[1])
    np.testing.assert_array_equal(drawn, checks[["replicated", "observed"]])
    assert cw.write_report(results).read_text().count("<img") == 3


def test_a_volcano_says_which_way_a_factor_goes(rna):
    model = {"formula": "~ condition + (1|donor)", "test": "condition"}
    results = cw.tl.de(rna, **model, reference="condition=control", by="cell_type")
    for part in (results, results.groups["type1"]):
        assert cw.pl.volcano(part).axes[0].get_title() == "condition: case against control"


def regions_of_individuals(seed):
    """Genes 0 to 4 rise with `x` within individuals and fall with it between them; 5 to 14 rise."""
    random = np.random.default_rng(seed)
    individual, sample = np.repeat(np.arange(16), 4 * 40), np.repeat(np.arange(64), 40)
    between = random.normal(size=16)[individual]
    within = random.permuted(np.tile([-1.5, -0.5, 0.5, 1.5], (16, 1)), axis=1).ravel()[sample]
    logs = random.normal(scale=0.1, size=(64, 80))[sample]
    logs[:, :5] += 0.6 * (within - between)[:, None]
    logs[:, 5:15] += 0.4 * (within + between)[:, None]
    obs = pd.DataFrame({"individual": individual, "sample": sample}).astype(str)
    obs = obs.assign(x=within + between, depth=1000.0).rename(index=str)
    return anndata.AnnData(random.poisson(np.exp(logs)).astype(np.float32), obs)


def test_volcano_reversals_and_concordance(tmp_path):
    model = {"formula": "~ x + (1|individual/sample)", "test": "x", "library_size": "depth"}
    a, b = (cw.tl.de(regions_of_individuals(seed), split=True, **model) for seed in (1, 2))

    rising = cw.pl.volcano(a).axes[0].collections[2].get_offsets()
    assert sorted(rising[:, 0]) == sorted(a.genes.query("fdr <= 0.05 and log2fc > 0")["log2fc"])
    between, within = cw.pl.within_between(a).axes[0].collections[1].get_offsets().T
    assert len(between) == 5 and (between < 0).all() and (within > 0).all()
    compared = cw.tl.concordance(a, b.genes)
    agreeing = cw.pl.concordance(compared).axes[0].collections[2].get_offsets()
    assert len(agreeing) == compared.found["same_sign"] >= 10

    assert cw.write_report(a, tmp_path / "a.html").read_text().count("<img") == 3
    assert model["formula"] in (tmp_path / "a.html").read_text()
    assert cw.write_report(compared, tmp_path / "c.html").read_text().count("<img") == 1
