"""Each function against its command, and what it stores."""

import pickle
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import cellwarp as cw
from support import CELLWARP, assert_same_tables, flags, succeed

# A file has seven significant digits.
FILE_PRECISION = 1e-6


def cases(study, walk_inputs, eqtl_inputs):
    rna = study / "rna.h5ad"
    by_donor = {"donor": "donor", "cell_type": "cell_type", "genes": study / "genes.gtf"}
    by_donor |= {"min_cells": 3}
    shares = {"cells": rna, "sample": "donor", "formula": "~ condition"}
    near = {"window": 20_000, "permutations": 200}
    return {
        "embed": ([rna], {"components": 4}),
        "knn": ([rna], {"latent": "X_pca"}),
        "hotspot": ([rna], {"latent": "X_pca", "min_module_genes": 5, "correlate": "gene001"}),
        "pseudobulk": ([rna], by_donor),
        "walk": ([study / "atac.h5ad"], walk_inputs),
        "abundance tree": ([], shares | {"population": "cell_type", "min_ess": 100}),
        "de": (
            [rna],
            {"formula": "~ condition + (1|donor)", "test": "condition", "by": "cell_type"},
        ),
        "eqtl cells": ([], {"genotypes": eqtl_inputs["genotypes"], "cells": rna} | by_donor | near),
        **{
            f"eqtl {mode}": ([], eqtl_inputs | near | {"mode": mode})
            for mode in ("cis", "nominal", "independent", "susie")
        },
    }


@pytest.mark.parametrize("case", cases(Path(), {}, {"genotypes": None}))
def test_a_function_returns_what_its_command_writes(
    case, study, walk_inputs, eqtl_inputs, tmp_path
):
    command = case.split()[0]
    positional, options = cases(study, walk_inputs, eqtl_inputs)[case]
    succeed(CELLWARP, command, *positional, *flags(options), "--out", tmp_path)
    written = cw.read_results(tmp_path)

    def load(value):
        return anndata.read_h5ad(value) if str(value).endswith(".h5ad") else value

    returned = getattr(cw.tl, command)(
        *map(load, positional), **{key: load(value) for key, value in options.items()}
    )
    assert len(returned) > 0
    assert_same_tables(returned, written, FILE_PRECISION)
    assert returned.found == written.found
    assert returned.run["dropped"] == written.run["dropped"]


@pytest.fixture(scope="module")
def esnp_cases(study, walk_inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("esnp")
    regions = cw.tl.walk(study / "atac.h5ad", **walk_inputs, out=folder / "walk").regions
    ratios = pd.DataFrame({"ref": 1.0, "alt": np.linspace(0.5, 2, len(regions))}, regions.index)
    ratios.to_csv(folder / "ratios.tsv", sep="\t", index_label="variant")
    factors = pd.DataFrame({"factor": np.arange(len(regions)) % 3}, regions.index).map(
        "TF{}".format
    )
    factors.to_csv(folder / "factors.tsv", sep="\t", index_label="variant")
    sets = regions.loc[regions["label"] != "Broad", ["chrom", "start", "end", "label"]]
    sets.to_csv(folder / "sets.bed", sep="\t", header=False, index=False)

    cells = anndata.read_h5ad(study / "rna.h5ad")[:450].copy()
    cells.obs_names = anndata.read_h5ad(study / "atac.h5ad").obs_names
    cells.write_h5ad(folder / "paired.h5ad")
    by_type = {"cell_type": "cell_type"}
    return folder / "walk", {
        "alleles": ([], {"ratios": folder / "ratios.tsv"}),
        "distances": ([], {"permutations": 20}),
        "enrichment": ([study / "atac.h5ad"], by_type),
        "entropy": ([study / "rna.h5ad"], by_type),
        "expression": ([study / "atac.h5ad"], {"expression": folder / "paired.h5ad"}),
        "motifs": ([], {"disruptions": folder / "factors.tsv"}),
        "overlap": ([], {"sets": folder / "sets.bed"}),
        "upset": ([], {}),
    }


@pytest.mark.parametrize("name", [name for name in cw.tl.__all__ if name.startswith("esnp_")])
def test_the_esnp_functions_take_a_walk_from_memory(name, study, walk_inputs, esnp_cases, tmp_path):
    folder, cases = esnp_cases
    positional, options = cases[name.removeprefix("esnp_")]
    function = getattr(cw.tl, name)
    written = function(*positional, walk=folder, out=tmp_path, **options)
    returned = function(*positional, walk=cw.tl.walk(study / "atac.h5ad", **walk_inputs), **options)
    # One run starts from a file's digits, and may subtract or rank them. One swap of ranks moves a
    # p-value far out in the tail by more than that.
    assert_same_tables(returned, written, 1000 * FILE_PRECISION, atol=1e-50)
    assert next(iter(written)) in cw.write_report(written).read_text()


def test_out_writes_the_commands_own_bytes(study, rna, tmp_path):
    succeed(CELLWARP, "hotspot", study / "rna.h5ad", "--latent", "X_pca", "--out", tmp_path / "a")
    results = cw.tl.hotspot(rna, latent="X_pca", out=tmp_path / "b")
    assert results.folder == tmp_path / "b"
    for name in results.run["outputs"]:
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_results_are_stored_where_scanpy_has_them_and_can_be_saved(rna, tmp_path):
    embedding = cw.tl.embed(rna, components=8, top_features=100)
    graph = cw.tl.knn(rna, latent="X_pca", k=12)
    genes = cw.tl.hotspot(rna, distances="distances", k=12, min_module_genes=5)
    rna.write_h5ad(tmp_path / "saved.h5ad")
    saved = anndata.read_h5ad(tmp_path / "saved.h5ad")

    assert np.array_equal(saved.obsm["X_pca"], embedding.embedding)
    assert list(saved.var_names[saved.var["highly_variable"]]) == list(embedding.loadings.index)
    assert np.array_equal(saved.varm["PCs"][saved.var["highly_variable"]], embedding.loadings)
    assert len(saved.uns["pca"]["variance_ratio"]) == 8

    points = saved.obsm["X_pca"].astype(np.float64)
    distances = np.linalg.norm(points - points[7], axis=1)
    nearest = np.argsort(distances)[1:13]
    assert list(graph.neighbors.iloc[7]) == list(nearest)
    np.testing.assert_allclose(saved.obsp["distances"][7].toarray()[0, nearest], distances[nearest])
    assert (saved.obsp["connectivities"] != saved.obsp["connectivities"].T).nnz == 0

    assert list(saved.var["hotspot_fdr"]) == list(genes.genes["fdr"][saved.var_names])
    modules = saved.var["hotspot_module"]
    assert modules[modules > 0].to_dict() == genes.modules.query("module > 0")["module"].to_dict()
    assert saved.obsm["hotspot"].shape == (rna.n_obs, genes.found["modules"])
    assert saved.uns["hotspot"]["params"]["k"] == 12


def test_labels_are_stored_and_find_the_planted_types(study, walk_inputs, tmp_path):
    atac = anndata.read_h5ad(study / "atac.h5ad")
    cw.tl.walk(atac, key_added="tree", **walk_inputs)
    atac.write_h5ad(tmp_path / "saved.h5ad")
    assert (atac.obs["tree_label"].astype(str) == atac.obs["cell_type"].astype(str)).mean() > 0.9
    assert {"type1", "type2", "type3"} < set(atac.obsm["tree"])


@pytest.mark.parametrize("by", [None, "cell_type"])
def test_differential_expression_is_stored_as_ranked_groups(rna, tmp_path, by):
    results = cw.tl.de(rna, formula="~ condition + (1|donor)", test="condition", by=by)
    rna.write_h5ad(tmp_path / "saved.h5ad")
    stored = anndata.read_h5ad(tmp_path / "saved.h5ad").uns["de"]
    group, genes = ("type2", results.groups["type2"].genes) if by else ("condition", results.genes)
    np.testing.assert_array_equal(stored["pvals_adj"][group], genes["fdr"][stored["names"][group]])
    assert stored["logfoldchanges"][group][0] > 0
    assert stored["scores"][group][0] == np.nanmax(stored["scores"][group])


def test_scanpy_reads_what_is_stored(rna):
    scanpy = pytest.importorskip("scanpy", reason="scanpy is not installed")
    results = cw.tl.de(rna, formula="~ condition + (1|donor)", test="condition")
    table = scanpy.get.rank_genes_groups_df(rna, None, key="de", pval_cutoff=0.05)
    assert set(table["names"]) == set(results.genes.query("fdr < 0.05").index) != set()
    cw.tl.knn(rna, latent="X_pca")
    scanpy.tl.diffmap(rna, n_comps=3)
    assert np.isfinite(rna.obsm["X_diffmap"]).all()


def test_nothing_is_stored_unless_in_place(rna):
    before = str(rna)
    cw.tl.hotspot(rna, latent="X_pca", inplace=False)
    assert str(rna) == before


def read_vcf(path):
    table = pd.read_csv(path, sep="\t", comment="#", header=None)
    donors = pd.read_csv(path.with_name("donors.tsv"), sep="\t")["donor"]
    dosages = table.iloc[:, 9:].apply(lambda calls: calls.str[:3].str.count("1"))
    variants = table[[0, 1, 4, 3]].set_axis(
        ["chrom", "pos", "effect_allele", "other_allele"], axis=1
    )
    return dosages.set_axis(table[2]).set_axis(donors, axis=1), variants.set_axis(table[2])


def test_genotypes_and_phenotypes_in_memory(study, eqtl_inputs):
    dosages, variants = read_vcf(study / "genotypes.vcf.gz")
    phenotypes = pd.read_csv(eqtl_inputs["phenotypes"], sep="\t", float_precision="round_trip")
    covariates = pd.read_csv(eqtl_inputs["covariates"], sep="\t", index_col=0).T
    options = {"mode": "nominal", "window": 5000}

    def pairs(values):
        genotypes = cw.Genotypes(values, variants)
        return cw.tl.eqtl(
            genotypes=genotypes, phenotypes=phenotypes, covariates=covariates, **options
        )

    from_files = cw.tl.eqtl(**eqtl_inputs, **options)
    assert_same_tables(pairs(dosages.astype(np.int8)), from_files, 1e-9)
    halved = pairs(dosages / 2).pairs
    np.testing.assert_allclose(halved["slope"], 2 * from_files.pairs["slope"], rtol=1e-5, atol=1e-6)
    gaps = np.eye(*dosages.shape, dtype=bool)
    assert_same_tables(pairs(dosages.mask(gaps, -9)), pairs(dosages.mask(gaps)))
    with pytest.raises(cw.InputError, match="has the dosage 3 in 'donor01'"):
        pairs(dosages.mask(gaps, 3))


def test_a_long_table_is_filtered_from_memory_or_a_folder(eqtl_inputs, tmp_path):
    for out in (None, tmp_path):
        results = cw.tl.eqtl(**eqtl_inputs, mode="nominal", window=20_000, out=out)
        strong = results.select("pairs", lambda rows: rows["pval_nominal"] < 1e-3)
        assert (
            list(strong.index) == list(np.flatnonzero(results.pairs["pval_nominal"] < 1e-3)) != []
        )


def test_results_pickle_and_name_what_they_hold(rna):
    results = cw.tl.embed(rna, components=3)
    assert_same_tables(pickle.loads(pickle.dumps(results)), results)
    with pytest.raises(AttributeError, match="there are components, embedding"):
        _ = results.genes
