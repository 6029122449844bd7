"""Errors, notices, progress, threads and Ctrl-C."""

import os
import signal
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cellwarp as cw
from cellwarp import _running
from support import assert_same_tables


def test_bad_data_is_a_value_error_in_pythons_words(rna):
    rna.X = rna.X.log1p()
    with pytest.raises(ValueError, match=r"^AnnData, element X .* `corrected_counts=True`$"):
        cw.tl.hotspot(rna, latent="X_pca")
    assert "hotspot" not in rna.uns


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 0}, cw.InputError, "k: 0 is too small"),
        ({"k": 2.5}, cw.InputError, "not a whole number"),
        ({"model": "poisson"}, cw.InputError, "not one of danb"),
        ({"latent": "X_umap"}, cw.InputError, "X_umap.*X_pca"),
        ({"latent": "X_pca", "graph": "g"}, cw.InputError, "`latent` and `graph` both"),
        ({"device": "cuda:99"}, cw.InputError, "cuda"),
        ({"min_modul_genes": 3}, TypeError, "did you mean 'min_module_genes'"),
        ({"weighted": "no"}, TypeError, "True or False"),
        ({"k": True}, TypeError, "`k` takes int"),
        ({"k": [1, 2]}, TypeError, "one value"),
        ({"latent": {"a": 1}}, TypeError, "a path or a table"),
    ],
)
def test_bad_options_name_their_keyword(rna, options, error, message):
    with pytest.raises(error, match=message):
        cw.tl.hotspot(rna, **options)


def test_a_needed_keyword_is_asked_for(rna):
    with pytest.raises(TypeError, match="needs the argument 'markers'"):
        cw.tl.walk(rna)


def test_an_exception_of_the_callers_data_reaches_the_caller(rna):
    class Unreadable(dict):
        def __getitem__(self, key):
            raise ZeroDivisionError(key)

    parts = {name: getattr(rna, name) for name in ("X", "obs", "var", "obsp", "layers", "raw")}
    with pytest.raises(ZeroDivisionError, match="X_pca"):
        cw.tl.hotspot(types.SimpleNamespace(obsm=Unreadable(X_pca=0), **parts), latent="X_pca")


def test_notices_are_logged_unless_quiet(rna, caplog):
    results = cw.tl.hotspot(rna, latent="X_pca", quiet=True)
    assert not caplog.messages
    cw.tl.hotspot(rna, latent="X_pca")
    assert caplog.messages == results.run["notices"] != []


def test_nothing_is_left_in_the_scratch_folder(rna, tmp_path):
    cw.tl.hotspot(rna, latent=rna.obsm["X_pca"], scratch=tmp_path)
    with pytest.raises(cw.InputError):
        cw.tl.hotspot(rna, latent=rna.obsm["X_pca"][:9], scratch=tmp_path)
    assert not list(tmp_path.iterdir())


def test_calls_on_several_threads_do_not_mix(rna):
    def embed(components):
        return cw.tl.embed(rna, components=components, inplace=False, threads=1)

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(embed, [3, 4, 5]))
    for components, results in zip([3, 4, 5], together, strict=True):
        assert_same_tables(results, embed(components))


def test_ctrl_c_stops_a_search_of_many_minutes_and_the_engine_still_works():
    points = np.random.default_rng(0).standard_normal((600_000, 60), np.float32)
    start = time.process_time()

    def interrupt_once_busy():
        """This gets to run only if the engine has released the GIL."""
        while time.process_time() - start < 1.5:
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_once_busy, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        cw.tl.knn(points, threads=1)
    assert time.process_time() - start < 30
    assert not [thread for thread in threading.enumerate() if "cellwarp" in thread.name]
    assert cw.tl.knn(points[:100], k=3).neighbors.shape == (100, 3)


@pytest.mark.parametrize("in_notebook", [True, False])
def test_a_notebook_gets_a_bar_and_a_log_file_does_not(monkeypatch, capsys, in_notebook):
    import tqdm.auto  # noqa: F401  It must choose its kind of bar before the notebook is feigned.

    monkeypatch.setattr(_running, "SECONDS_BEFORE_A_BAR", 0)
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    cw.tl.knn(np.random.default_rng(0).standard_normal((3000, 20)))
    assert ("knn: " in capsys.readouterr().err) == in_notebook
