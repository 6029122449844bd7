"""One self-contained HTML page for the results of any command."""

import os
import tempfile
from pathlib import Path
from typing import Any

import jinja2
from pandas import DataFrame

from cellwarp._errors import InputError
from cellwarp._results import Results, read_results
from cellwarp.report import formats
from cellwarp.report.chapters import Chapter

__all__ = ["write_report"]


def _runs_in(folder: Path) -> list[Results]:
    """The folder's own run, and those of its subfolders."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the --out folder of a command")
    below = [record.parent for record in sorted(folder.glob("*/run.json"))]
    below = [path for path in below if not path.name.startswith(".")]
    below.sort(key=lambda path: (path / "run.json").stat().st_mtime)
    has_own = (folder / "run.json").exists() or not below
    return [read_results(path) for path in [folder] * has_own + below]


def _replace(page: Path, text: str) -> None:
    """A failure leaves an earlier page intact."""
    try:
        with tempfile.TemporaryDirectory(prefix=".cellwarp-report-", dir=page.parent) as staging:
            draft = Path(staging, "report.html")
            draft.write_text(text, encoding="utf-8", errors="replace")
            draft.replace(page)
    except OSError as error:
        raise InputError(
            f"{page} cannot be written ({error.strerror}); name another page"
        ) from None


def write_report(
    results: Results | str | os.PathLike[str],
    page: str | os.PathLike[str] | None = None,
    *,
    coordinates: Any = None,
) -> Path:
    """Writes the findings, figures, model, what was dropped and versions as one HTML file.

    Parameters
    ----------
    results
        An analysis's results, their folder, or a folder of such folders.
    page
        The file to write; by default `report.html` in the folder.
    coordinates
        Cells x 2, on which to show module scores.

    Returns
    -------
    The path of the page.
    """
    folder = results.folder if isinstance(results, Results) else Path(results).absolute()
    if page is None:
        if folder is None:
            raise TypeError("these results are only in memory, so `page` must name a file")
        page = folder / "report.html"
    runs = [results] if isinstance(results, Results) else _runs_in(Path(results))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": formats.shown, "words": formats.words, "as_table": DataFrame}
    chapters = [Chapter(run, coordinates) for run in runs]
    title = folder.name if folder and len(runs) > 1 else chapters[0].title
    text = environment.get_template("page.html").render(
        title=title, chapters=chapters, versions=formats.library_versions()
    )
    _replace(Path(page), text)
    return Path(page)
