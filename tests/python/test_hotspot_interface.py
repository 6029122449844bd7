"""`cellwarp.hotspot` against its formulas, Hotspot's recorded results, and Hotspot itself."""

import inspect
import pickle
from dataclasses import dataclass, field

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import cellwarp as cw
import cellwarp.hotspot as hotspot


def assert_close(found, expected, tolerance):
    """The error is relative, or absolute below 1."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape
    assert (np.abs(found - expected) / np.maximum(1, np.abs(expected))).max() <= tolerance


def script(package, adata, weighted=False, top=60, min_genes=6, **arguments):
    """What a user of Hotspot writes."""
    hs = package.Hotspot(adata, **arguments)
    hs.create_knn_graph(weighted_graph=weighted, n_neighbors=30, approx_neighbors=False)
    results = hs.compute_autocorrelations(jobs=1)
    hs.compute_local_correlations(results.sort_values("Z", ascending=False).head(top).index)
    hs.create_modules(min_gene_threshold=min_genes, core_only=True, fdr_threshold=0.05)
    hs.calculate_module_scores()
    return hs


@pytest.fixture
def cells(rna):
    cells = rna[:600]
    cells = cells[:, cells.X.getnnz(axis=0) >= 5].copy()
    cells.X = cells.X.astype(np.float64)
    cells.obsm["X_pca"] = cells.obsm["X_pca"].astype(np.float64)
    return cells


@pytest.fixture
def hs(cells):
    return script(hotspot, cells, latent_obsm_key="X_pca")


@dataclass(eq=False)
class Node:
    """As much of an ete3 node as Hotspot uses."""

    name: str
    children: list = field(default_factory=list)


def clades(names, size):
    groups = [names[start : start + size] for start in range(0, len(names), size)]
    return Node("", [Node("", [Node(name) for name in group]) for group in groups])


def test_the_statistics_follow_from_the_public_tables(cells):
    values = cells.X.toarray()
    cells.X = y = (values - values.mean(0)) / values.std(0)
    hs = script(hotspot, cells, weighted=True, model="none", latent_obsm_key="X_pca")
    rows = np.repeat(np.arange(cells.n_obs), 30)
    once = sparse.csr_matrix(
        (hs.weights.to_numpy().ravel(), (rows, hs.neighbors.to_numpy().ravel()))
    )
    smoothed = (once + once.T) @ y

    z = (y * smoothed).sum(0) / 2 / np.sqrt((hs.weights.to_numpy() ** 2).sum())
    assert_close(hs.results["Z"][cells.var_names], z, 1e-5)
    chosen = cells.var_names.get_indexer(hs.local_correlation_z.index)
    energy = (smoothed[:, chosen] ** 2).sum(0)
    pairs = y[:, chosen].T @ smoothed[:, chosen] / np.sqrt(np.maximum.outer(energy, energy))
    assert_close(hs.local_correlation_z, pairs - np.diag(np.diag(pairs)), 1e-4)


def test_attributes_have_hotspots_shapes_and_names(hs, cells):
    assert hs.counts.shape == cells.shape[::-1]
    assert hs.graph is None
    assert list(hs.neighbors.columns) == list(range(30))
    assert (hs.neighbors.dtypes == np.int64).all() and (hs.weights.dtypes == np.float64).all()
    assert hs.neighbors.index.equals(cells.obs_names)
    assert hs.umi_counts.index.equals(cells.obs_names)
    assert hs.results.index.name == "Gene"
    assert list(hs.results)[:4] == ["C", "Z", "Pval", "FDR"]
    assert hs.results["Z"].is_monotonic_decreasing
    assert (hs.modules.name, hs.modules.dtype) == ("Module", np.int64)
    assert hs.linkage.shape == (59, 4)
    assert list(hs.module_scores.columns) == list(range(1, hs.modules.max() + 1)) != []


def test_the_calibrated_columns_are_those_of_the_command(hs, cells):
    genes = cw.tl.hotspot(cells, latent="X_pca").genes.loc[hs.results.index]
    assert_close(hs.results[["log10_pval", "fdr"]], genes[["log10_pval", "fdr"]], 1e-4)


def test_each_step_reads_the_attributes_afresh_after_pickling(hs):
    copy = pickle.loads(pickle.dumps(hs))
    copy.modules = copy.modules.map(lambda module: 7 if module == 2 else -1)
    assert_close(copy.calculate_module_scores()[7], hs.module_scores[2], 1e-5)
    copy.modules[:] = -1
    assert copy.calculate_module_scores().shape == (600, 0)
    copy.neighbors = (copy.neighbors * 0).add(np.arange(600), axis=0).add(np.arange(1, 31)) % 600
    assert copy.compute_autocorrelations()["fdr"].min() > 0.001


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_distances_give_the_graph_of_their_points(cells, form):
    cells.obsp["d"] = form(cdist(cells.obsm["X_pca"], cells.obsm["X_pca"]))
    found = script(hotspot, cells, weighted=True, distances_obsp_key="d")
    expected = script(hotspot, cells, weighted=True, latent_obsm_key="X_pca")
    assert found.neighbors.equals(expected.neighbors)
    assert_close(found.weights, expected.weights, 1e-6)


def test_short_rows_of_distances_are_filled_without_weight(cells):
    cw.tl.knn(cells, latent="X_pca", k=8)
    cells.obsp["distances"].data[:3] = 0
    cells.obsp["distances"].eliminate_zeros()
    hs = script(hotspot, cells, distances_obsp_key="distances")
    assert list(hs.neighbors.iloc[0, 5:]) == list(hs.weights.iloc[0, 5:]) == [0, 0, 0]
    assert hs.weights.to_numpy().sum() == 600 * 8 - 3


def test_a_tree_gives_each_cell_its_clade(cells):
    hs = hotspot.Hotspot(cells, tree=clades(list(cells.obs_names[::-1]), 10))
    hs.create_knn_graph(n_neighbors=9)
    assert (hs.neighbors // 10).eq(np.arange(600) // 10, axis=0).all(axis=None)
    with pytest.raises(ValueError, match="unweighted"):
        hs.create_knn_graph(weighted_graph=True)


def test_the_interfaces_before_release_one(hs, cells, capsys):
    counts = cells.to_df().T
    counts.loc["silent"] = 0.0
    latent = pd.DataFrame(cells.obsm["X_pca"])
    for old in (
        hotspot.Hotspot.legacy_init(counts, latent=latent),
        hotspot.Hotspot(counts, "danb", latent),
    ):
        old.create_knn_graph()
        pd.testing.assert_frame_equal(old.compute_hotspot(), hs.results, check_index_type=False)
    assert "1 genes" in capsys.readouterr().out

    genes = hs.modules.index[hs.modules == 1]
    arrays = hs.umi_counts.values, hs.neighbors.values, hs.weights.values
    scores = hotspot.modules.compute_scores(counts.loc[genes].values, "danb", *arrays)
    assert_close(scores, hs.module_scores[1], 1e-5)
    modules, _ = hotspot.modules.compute_modules(hs.local_correlation_z, z_threshold=1e6)
    assert (modules == -1).all()


def test_bad_arguments_are_value_errors(cells):
    latent = {"latent_obsm_key": "X_pca"}
    tree = clades(["stranger", *cells.obs_names[1:]], 10)
    for arguments, message in [
        ({}, "exactly one"),
        (latent | {"tree": tree}, "exactly one"),
        (latent | {"model": "poisson"}, "poisson"),
        ({"tree": tree}, "stranger"),
    ]:
        with pytest.raises(ValueError, match=message):
            hotspot.Hotspot(cells, **arguments)
    with pytest.raises(ValueError, match="create_knn_graph"):
        hotspot.Hotspot(cells, **latent).compute_autocorrelations()
    with pytest.raises(ValueError, match="factor"):
        hotspot.Hotspot(cells, **latent).create_knn_graph(True, neighborhood_factor=0.5)
    for constant in (0, 3):
        cells.X = np.where(np.arange(cells.n_vars) == 4, constant, cells.to_df())
        with pytest.raises(ValueError, match=cells.var_names[4]):
            hotspot.Hotspot(cells, **latent)


def test_asking_for_an_absent_gpu(cells):
    if hotspot.is_gpu_available():
        pytest.skip("there is a GPU")
    with pytest.raises(RuntimeError, match="GPU"):
        hotspot.Hotspot(cells, latent_obsm_key="X_pca", use_gpu=True)


def test_the_plot_becomes_the_current_figure(hs):
    from scipy.cluster.hierarchy import leaves_list

    assert hs.plot_local_correlations(vmin=-5, vmax=5, yticklabels=True) is None
    heat, _, strip, bar = plt.gcf().axes
    order = leaves_list(hs.linkage)
    assert [label.get_text() for label in heat.get_yticklabels()] == list(hs.modules.index[order])
    assert np.array_equal(heat.images[0].get_array(), hs.local_correlation_z.iloc[order, order])
    assert heat.images[0].get_clim() == (-5, 5)
    assert {text.get_text() for text in strip.texts} == {f"Module {m}" for m in hs.module_scores}
    assert bar.get_ylabel() == "Z-Scores"


@pytest.mark.parametrize(
    "case",
    ["pbmc/danb_unweighted", "pbmc/normal_weighted", "slideseq/bernoulli_unweighted"],
)
def test_against_hotspots_recorded_results(reference, case):
    folder = reference / "hotspot" / case
    model, weighting = folder.name.split("_")
    key, top, min_genes = ("X_pca", 200, 15) if "pbmc" in case else ("spatial", 100, 10)
    adata = anndata.read_h5ad(folder.parent / "counts.h5ad")
    arguments = {"model": model, "latent_obsm_key": key, "umi_counts_obs_key": "total_counts"}
    hs = script(hotspot, adata, weighting == "weighted", top, min_genes, **arguments)

    def expected(name, **options):
        return pd.read_csv(folder / f"{name}.tsv.gz", sep="\t", **options)

    genes = expected("autocorrelation", index_col=0)
    assert_close(hs.results.loc[genes.index, ["C", "Z"]], genes[["C", "Z"]], 1e-5)
    assert_close(hs.local_correlation_z, expected("local_correlation_z", index_col=0), 1e-4)
    assert list(hs.modules) == list(expected("modules")["core"])
    assert_close(hs.module_scores, expected("module_scores"), 1e-4)


@pytest.fixture
def peer():
    return pytest.importorskip("hotspot", reason="hotspotsc is not installed")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("model", ["danb", "bernoulli", "normal"])
def test_live_against_hotspot(peer, cells, model, weighted):
    ours, theirs = (
        script(package, cells, weighted, model=model, latent_obsm_key="X_pca")
        for package in (hotspot, peer)
    )
    pd.testing.assert_frame_equal(ours.neighbors, theirs.neighbors)
    pd.testing.assert_frame_equal(ours.weights, theirs.weights, atol=1e-6)
    pd.testing.assert_series_equal(ours.umi_counts, theirs.umi_counts)
    pd.testing.assert_series_equal(ours.modules, theirs.modules)
    assert_close(ours.results.loc[theirs.results.index, list(theirs.results)], theirs.results, 1e-5)
    for name in ("local_correlation_z", "local_correlation_c", "module_scores"):
        pd.testing.assert_frame_equal(
            getattr(ours, name), getattr(theirs, name), atol=1e-4, rtol=1e-4
        )
    assert_close(ours.linkage, theirs.linkage, 1e-4)


def test_live_signatures_extend_hotspots(peer):
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    methods = [name for name in vars(peer.Hotspot) if name == "__init__" or name[0] != "_"]
    pairs = [(getattr(hotspot.Hotspot, name), getattr(peer.Hotspot, name)) for name in methods]
    for name in ("compute_scores", "compute_modules"):
        pairs.append((getattr(hotspot.modules, name), getattr(peer.modules, name)))
    for ours, theirs in pairs:
        assert parameters(ours)[: len(parameters(theirs))] == parameters(theirs)
