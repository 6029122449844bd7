"""Run by tools/test-python, against the installed wheel."""

import os
from pathlib import Path

import anndata
import matplotlib
import matplotlib.pyplot as plt
import pytest

import cellwarp as cw
from support import ROOT

matplotlib.use("agg")


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """The folder of a small simulated study."""
    sizes = {"cells": 1800, "genes": 240, "donors": 60, "cell_types": 3, "variants": 1200}
    atac = {"atac_cells": 450, "peaks": 2400}
    return cw.tl.simulate(out=tmp_path_factory.mktemp("study"), **sizes, **atac).folder


@pytest.fixture(scope="session")
def _rna(study):
    return anndata.read_h5ad(study / "rna.h5ad")


@pytest.fixture
def rna(_rna):
    return _rna.copy()


@pytest.fixture(scope="session")
def walk_inputs(study):
    files = {"markers": "markers.tsv", "genes": "genes.gtf", "tree": "tree.nwk"}
    return {key: study / name for key, name in (files | {"regions": "regions.bed"}).items()}


@pytest.fixture(scope="session")
def eqtl_inputs(study):
    files = {
        "genotypes": "genotypes.bed",
        "phenotypes": "phenotypes.bed.gz",
        "covariates": "covariates.tsv",
    }
    return {key: study / name for key, name in files.items()}


@pytest.fixture(scope="session")
def reference():
    folder = Path(os.environ.get("CELLWARP_REFERENCE", ROOT.parent / "shared/reference"))
    if not folder.is_dir():
        pytest.skip("the reference data is absent")
    return folder


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
