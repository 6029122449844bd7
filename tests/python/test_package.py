"""The wheel, as installed."""

import importlib.metadata
import inspect
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

import cellwarp as cw
from cellwarp import _core
from support import CELLWARP, ROOT, python, run, succeed

PACKAGE = Path(cw.__file__).parent


def test_importing_loads_nothing_heavy():
    loaded = python("import sys, cellwarp; print(*sys.modules)").split()
    assert not {"numpy", "pandas", "matplotlib", "cellwarp._core"} & set(loaded)


def test_the_command_is_of_this_version():
    assert succeed(CELLWARP, "--version").split() == ["cellwarp", cw.__version__]
    assert importlib.metadata.version("cellwarp") == cw.__version__


def test_the_command_passes_on_its_exit_status(tmp_path):
    finished = run(CELLWARP, "hotspot", "absent.h5ad", "--out", tmp_path / "out")
    assert finished.returncode == 2
    assert "absent.h5ad" in finished.stderr


def test_no_system_library_is_needed_but_the_runtimes():
    runtimes = {"libc", "libm", "libmvec", "libstdc++", "libgcc_s", "libz", "libresolv", "libdl"}
    runtimes |= {"libpthread", "librt", "libexpat"}
    for binary in [PACKAGE / "bin/cellwarp", Path(_core.__file__)]:
        paths = [line.split()[2] for line in succeed("ldd", binary).splitlines() if "=>" in line]
        outside = [Path(p) for p in paths if not Path(p).resolve().is_relative_to(PACKAGE.parent)]
        assert any("hdf5" in path for path in paths)
        assert {path.name.split(".")[0] for path in outside} <= runtimes


def test_the_systems_older_cpp_library_is_enough_and_does_no_harm(study):
    """It is loaded first and for all to see, as PyTorch does."""
    system = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    if not (system / "libstdc++.so.6").exists():
        pytest.skip("this is not Debian or Ubuntu")
    older = os.environ | {"LD_LIBRARY_PATH": str(system), "LD_PRELOAD": "libstdc++.so.6"}
    script = "import sys, cellwarp.tl as tl; print(tl.embed(sys.argv[1]).found); tl.embed('absent')"
    finished = run(sys.executable, "-c", script, study / "rna.h5ad", env=older)
    assert finished.stdout.strip() == str(cw.tl.embed(study / "rna.h5ad").found)
    assert finished.stderr.splitlines()[-1].startswith("cellwarp.InputError")
    assert "h5ad" in succeed(CELLWARP, "inspect", study / "rna.h5ad", "--json", env=older)


def test_the_cuda_module_is_there_without_cudas_libraries():
    names = [file.name for file in importlib.metadata.files("cellwarp")]
    assert ("libcellwarp_cuda.so" in names) == (ROOT / "build/lib/libcellwarp_cuda.so").exists()
    assert not [name for name in names if name.startswith(("libcublas", "libcusparse", "libnv"))]


def test_carried_libraries_have_their_notices():
    files = importlib.metadata.files("cellwarp")
    notices = " ".join(file.name for file in files if "third-party" in file.parts)
    for library in ("hdf5", "libhts", "openblas", "nanobind", "eigen", "gcc-runtime", "LGPL"):
        assert library in notices


BESIDE = """
import sys, {first}, {second}
import cellwarp.tl, {other}
with __import__("h5py").File(sys.argv[1]) as file:
    results = cellwarp.tl.embed(sys.argv[1], components=5, threads=2)
    assert len(results.embedding) == len(file["obs/_index"])
{more}
print(results.embedding.to_numpy().tobytes().hex()[:4000])
"""


@pytest.mark.parametrize("other", ["h5py", "torch"])
def test_it_shares_a_process_whichever_loads_first(study, other):
    pytest.importorskip(other)
    more = "assert (torch.ones(300, 300) @ torch.ones(300, 300)).mean() == 300" * (other == "torch")
    outputs = {
        python(BESIDE.format(first=a, second=b, other=other, more=more), study / "rna.h5ad")
        for a, b in [(other, "cellwarp._core"), ("cellwarp._core", other)]
    }
    assert len(outputs) == 1


def test_options_appear_in_signatures_and_docstrings():
    parameters = inspect.signature(cw.tl.hotspot).parameters
    assert parameters["min_module_genes"].default == 20
    assert parameters["core_only"].default is True
    assert "model : Literal['danb', 'bernoulli', 'normal', 'none']" in cw.tl.hotspot.__doc__


def test_a_type_checker_knows_the_keywords(tmp_path):
    if not shutil.which("mypy", path=Path(sys.executable).parent):
        pytest.skip("mypy is absent")
    script = tmp_path / "script.py"
    script.write_text(
        "import cellwarp as cw\n"
        "cw.tl.hotspot('a.h5ad', model='normal', k=10, core_only=False).found['modules']\n"
        "cw.tl.hotspot('a.h5ad', model='poisson')\n"
        "cw.tl.hotspot('a.h5ad', nieghbors='a.tsv')\n"
    )
    # Checking the types of pandas and NumPy too would take most of a minute.
    settings = tmp_path / "mypy.ini"
    libraries = "numpy pandas scipy anndata mudata matplotlib pyarrow jinja2 tqdm umap".split()
    settings.write_text(
        f"[mypy]\n[mypy-{','.join(f'{name}.*' for name in libraries)}]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    report = run(sys.executable, "-m", "mypy", script.name, cwd=tmp_path).stdout
    faulty = {line.split(":")[1] for line in report.splitlines() if ": error:" in line}
    assert faulty == {"3", "4"}, report
