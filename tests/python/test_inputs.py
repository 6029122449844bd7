"""Data in memory gives what the same data gives from a file."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellwarp as cw
from support import assert_same_tables, python

OPTIONS = {"latent": "X_pca", "top_genes": 40, "min_module_genes": 5, "quiet": True}


@pytest.fixture(scope="module")
def from_file(study):
    return cw.tl.hotspot(study / "rna.h5ad", **OPTIONS)


def with_wide_indices(x):
    x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    return x


def shuffled_with_zeros(x):
    """Each row backwards, after a stored zero."""
    rows = [slice(start, end) for start, end in zip(x.indptr, x.indptr[1:], strict=False)]
    indices = np.concatenate([[0, *x.indices[row][::-1]] for row in rows]).astype(np.int32)
    data = np.concatenate([[0, *x.data[row][::-1]] for row in rows]).astype(np.float32)
    return sparse.csr_matrix((data, indices, x.indptr + np.arange(len(x.indptr))), x.shape)


FORMS = {
    "csr": lambda x: x,
    "csc": lambda x: x.tocsc(),
    "csr_array": sparse.csr_array,
    "float64": lambda x: x.astype(np.float64),
    "uint16": lambda x: x.astype(np.uint16),
    "wide_indices": with_wide_indices,
    "shuffled": shuffled_with_zeros,
    "dense": lambda x: x.toarray(),
    "fortran": lambda x: np.asfortranarray(x.toarray()),
    "strided": lambda x: np.repeat(x.toarray(), 2, axis=1)[:, ::2],
    "big_endian": lambda x: x.toarray().astype(">i4"),
    "float16": lambda x: x.toarray().astype(np.float16),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_matrix(rna, from_file, form):
    rna.X = FORMS[form](rna.X)
    stored = rna.X.data.copy() if sparse.issparse(rna.X) else None
    assert_same_tables(cw.tl.hotspot(rna, **OPTIONS), from_file)
    assert stored is None or np.array_equal(rna.X.data, stored)


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("form", ["csr", "csc", "dense"])
def test_a_backed_file(rna, from_file, tmp_path, mode, form):
    rna.X = FORMS[form](rna.X)
    rna.write_h5ad(tmp_path / "rna.h5ad", compression="gzip")
    backed = anndata.read_h5ad(tmp_path / "rna.h5ad", backed=mode)
    assert_same_tables(cw.tl.hotspot(backed, **OPTIONS), from_file)
    assert "hotspot_fdr" in backed.var


@pytest.mark.parametrize("backed", [None, "r"])
def test_a_view_is_its_subset(study, rna, backed):
    cells = rna.obs["cell_type"] != "type1"
    view = anndata.read_h5ad(study / "rna.h5ad", backed=backed)[cells.to_numpy()]
    found = cw.tl.hotspot(view, inplace=False, **OPTIONS)
    assert_same_tables(found, cw.tl.hotspot(rna[cells].copy(), **OPTIONS))


@pytest.mark.parametrize("place", ["layers", "raw"])
def test_counts_are_found_beside_normalised_values(rna, from_file, place):
    if place == "raw":
        rna.raw = rna.copy()
        rna = rna[:, :100].copy()
    else:
        rna.layers["counts"] = rna.X.copy()
    rna.X = rna.X.log1p()
    results = cw.tl.hotspot(rna, **OPTIONS)
    assert_same_tables(results, from_file)
    assert list(rna.var["hotspot_Z"]) == list(results.genes["Z"][rna.var_names])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata_gives_each_analysis_its_modality(study, rna, from_file, walk_inputs):
    both = mudata.MuData({"atac": anndata.read_h5ad(study / "atac.h5ad"), "rna": rna})
    assert_same_tables(cw.tl.hotspot(both, **OPTIONS), from_file)
    cw.tl.walk(both, **walk_inputs)
    assert "hotspot" in both["rna"].obsm
    assert "walk_label" in both["atac"].obs


def test_a_data_frame_and_arrays(rna, from_file):
    latent = pd.DataFrame(rna.obsm["X_pca"], rna.obs_names).iloc[::-1]
    assert_same_tables(cw.tl.hotspot(rna.to_df(), **OPTIONS | {"latent": latent}), from_file)
    unnamed = cw.tl.hotspot(rna.X, **OPTIONS | {"latent": rna.obsm["X_pca"]})
    assert list(unnamed.genes["Z"]) == list(from_file.genes["Z"])


@pytest.mark.parametrize("dtype", ["category", object, "string", "Int64"])
def test_metadata_of_any_type_with_gaps(rna, dtype):
    numbers = rna.obs["donor"].str[-2:].astype(int)
    labels = numbers if dtype == "Int64" else numbers.astype(str)
    rna.obs["person"] = labels.astype(dtype).mask(numbers == 7)
    samples = cw.tl.pseudobulk(rna, donor="person", cell_type="cell_type", quiet=True).samples
    assert samples["n_cells"].sum() == (numbers != 7).sum()
    assert set(samples["donor"]) == {str(number) for number in set(numbers) - {7}}


def test_awkward_names_come_back_unchanged(rna, tmp_path):
    names = ["=SUM(A1)", 'a "b"\tc', "007", "Müller", "<b>$x$", "nan", "-3"]
    rna.var_names = [*names, *rna.var_names[len(names) :]]
    for out in (None, tmp_path):
        assert set(cw.tl.hotspot(rna, out=out, **OPTIONS).genes.index) == set(rna.var_names)


def test_tables_as_data_frames(study, walk_inputs):
    names = ["chrom", "start", "end", "region", "gene"]
    tables = {
        "markers": pd.read_csv(study / "markers.tsv", sep="\t"),
        "regions": pd.read_csv(study / "regions.bed", sep="\t", names=names),
    }
    found = cw.tl.walk(study / "atac.h5ad", **walk_inputs | tables)
    assert_same_tables(found, cw.tl.walk(study / "atac.h5ad", **walk_inputs))


def test_a_corrupt_sparse_matrix_is_refused(rna):
    rna.X.indices[rna.X.indptr[5] - 1] = 10**6
    with pytest.raises(cw.InputError, match="row 4 has the index 1000000"):
        cw.tl.hotspot(rna, **OPTIONS)


GROWTH = """
import re, sys, anndata, numpy as np, pandas as pd, scipy.sparse, cellwarp.tl

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

cells, genes = 25_000, 1000
arrays = np.ones(cells * genes, "f4"), np.tile(np.arange(genes, dtype="i4"), cells)
x = scipy.sparse.csr_matrix((*arrays, np.arange(cells + 1, dtype="i4") * genes))
obs = pd.DataFrame({"donor": np.arange(cells) % 5, "type": "B"}, np.arange(cells).astype(str))
adata = anndata.AnnData(x, obs)
if sys.argv[1:]:
    adata.write_h5ad(sys.argv[1])
    adata = anndata.read_h5ad(sys.argv[1], backed="r")
before = peak()
results = cellwarp.tl.pseudobulk(adata, donor="donor", cell_type="type", threads=2)
assert results.counts.to_numpy().sum() == cells * genes
print((peak() - before) / (8 * cells * genes))
"""


@pytest.mark.parametrize("backed", [False, True])
def test_a_matrix_is_neither_copied_nor_loaded(tmp_path, backed):
    growth_in_matrices = float(python(GROWTH, *[tmp_path / "large.h5ad"] * backed))
    assert growth_in_matrices < 0.3


def test_an_anndata_without_x(rna, from_file):
    rna.layers["counts"] = rna.X
    rna.X = None
    assert_same_tables(cw.tl.hotspot(rna, **OPTIONS), from_file)
