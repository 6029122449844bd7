"""`cellwarp report` and `write_report`."""

import base64
import json
import os
import sys
from html.parser import HTMLParser

import anndata
import pandas as pd
import pytest

import cellwarp as cw
from support import CELLWARP, ROOT, run, succeed

BUILT = ROOT / "build/bin/cellwarp"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.pictures = [link for link in self.links if link.startswith("data:image/png;base64,")]

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(autouse=True)
def _without_umap(monkeypatch):
    """It takes half a minute to compile itself."""
    monkeypatch.setitem(sys.modules, "umap", None)


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    cw.tl.embed(study / "rna.h5ad", components=5, out=folder / "embedding")
    cw.tl.hotspot(study / "rna.h5ad", latent="X_pca", min_module_genes=5, out=folder / "modules")
    return folder


@pytest.mark.parametrize("command", [CELLWARP, BUILT], ids=["installed", "built"])
def test_the_command_writes_one_self_contained_page(folder, command, tmp_path):
    (tmp_path / "pandas.py").write_text("raise SystemExit('imported from the working directory')")
    coordinates = "--coordinates", folder / "embedding/embedding.tsv.gz"
    succeed(command, "report", folder / "modules", *coordinates, cwd=tmp_path)
    page = Page(folder / "modules/report.html")
    (folder / "modules/report.html").unlink()

    assert page.links == page.pictures and len(page.pictures) == 3
    assert all(base64.b64decode(link.split(",")[1])[1:4] == b"PNG" for link in page.pictures)
    results = cw.read_results(folder / "modules")
    strongest = results.genes["log10_pval"].idxmin()
    for words in (cw.__version__, "negative binomial", strongest, *results.run["notices"]):
        assert words in page.text


def test_a_folder_of_runs_gets_one_page(folder):
    page = Page(cw.write_report(folder))
    assert "Embedding of the cells" in page.text
    assert "Informative genes and modules" in page.text


def test_users_text_is_escaped(study, walk_inputs, tmp_path):
    hostile = "<script>alert(1)</script><img onerror=x> $\\frac{$ {{7*7}}"
    markers = pd.read_csv(walk_inputs["markers"], sep="\t").replace("type1", hostile)
    atac = anndata.read_h5ad(study / "atac.h5ad")
    results = cw.tl.walk(atac, **walk_inputs | {"markers": markers, "tree": None})
    page = Page(cw.write_report(results, tmp_path / "page.html"))
    assert hostile in page.text
    assert not {"script", "onerror"} & page.tags
    assert len(page.pictures) == 2


def test_each_cell_type_and_what_was_dropped(study, rna, tmp_path):
    rna.obs["donor"] = rna.obs["donor"].mask(rna.obs_names.isin(rna.obs_names[:17]))
    inputs = {"genotypes": study / "genotypes.bed", "genes": study / "genes.gtf", "window": 20_000}
    results = cw.tl.eqtl(cells=rna, donor="donor", cell_type="cell_type", min_cells=3, **inputs)
    page = Page(cw.write_report(results, tmp_path / "page.html"))
    assert len(page.pictures) >= len(results.groups) == 3
    assert 17 in results.run["dropped"].values()
    for kind in results.run["dropped"]:
        assert kind.replace("_", " ") in page.text


@pytest.mark.parametrize("top_genes", [0, 1, 3])
def test_a_run_that_found_nothing(rna, tmp_path, top_genes):
    results = cw.tl.hotspot(rna, latent="X_pca", top_genes=top_genes, out=tmp_path)
    page = Page(cw.write_report(results, coordinates=rna.obsm["X_pca"]))
    assert len(page.pictures) == (2 if top_genes > 1 else 1)


def test_what_is_no_result_is_refused(folder, tmp_path):
    def refusal(*arguments):
        finished = run(CELLWARP, "report", *arguments)
        assert (finished.returncode, "Traceback" in finished.stderr) == (2, False)
        return finished.stderr

    assert "no run.json" in refusal(tmp_path)
    assert "--page" in refusal(folder / "modules", "--out", tmp_path / "out")
    record = json.loads((folder / "modules/run.json").read_text())
    for text, message in [
        ("{", "cannot be read"),
        ("[]", "not the record"),
        (json.dumps(record), "cannot be read"),
        (json.dumps(record | {"outputs": ["../genes.tsv"]}), "outside the folder"),
    ]:
        (tmp_path / "run.json").write_text(text)
        with pytest.raises(cw.InputError, match=message):
            cw.write_report(tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_a_missing_python_is_named(folder):
    finished = run(BUILT, "report", folder, env=os.environ | {"CELLWARP_PYTHON": "/absent/python"})
    assert finished.returncode == 1
    assert "/absent/python" in finished.stderr
