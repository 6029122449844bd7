"""What the page says about one run."""

import base64
import io
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from cellwarp._errors import InputError
from cellwarp._results import Results
from cellwarp.pl._style import NothingToPlot
from cellwarp.report.contents import Contents, Plot, contents_of

DOTS_PER_INCH = 144
CSS_PIXELS_PER_INCH = 84
ROWS_SHOWN = 15
NOTICES_SHOWN = 50
# Statuses of a row that has its result.
FITTED = {"ok", "tested"}
# The options that say how a run was carried out, and not what was fitted.
RUNNING_OPTIONS = {"out", "device", "threads", "memory", "scratch", "quiet"}


@dataclass
class Picture:
    caption: str
    png_base64: str
    width: int


@dataclass
class Table:
    caption: str
    rows: pd.DataFrame
    total: int


@dataclass
class Part:
    """The results of the whole run, or of one cell type."""

    name: str
    pictures: list[Picture]
    tables: list[Table]
    without_result: dict[str, int]


def _draw(plot: Plot, results: Results, *arguments: Any) -> Picture | None:
    try:
        figure = plot.draw(results, *arguments)
    except NothingToPlot:
        return None
    try:
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
    finally:
        plt.close(figure)
    width = round(figure.get_figwidth() * CSS_PIXELS_PER_INCH)
    return Picture(plot.caption, base64.b64encode(png.getvalue()).decode(), width)


def _tables(contents: Contents, results: Results) -> Iterator[Table]:
    for listing in contents.listings:
        if listing.table not in results:
            continue
        rows = listing.rows(results[listing.table])
        if rows.empty:
            continue
        top = rows.head(listing.most or ROWS_SHOWN)
        yield Table(listing.caption, top.reset_index(drop=top.index.name is None), len(rows))


def _without_result(results: Results) -> dict[str, int]:
    counts = {}
    for name in ("genes", "regions"):
        if name in results and "status" in results[name]:
            for status, count in results[name]["status"].value_counts().items():
                if status not in FITTED:
                    counts[f"{name}: {status}"] = count
    return counts


class Chapter:
    def __init__(self, results: Results, coordinates: Any) -> None:
        run = results.run
        contents = contents_of(results)
        self.run = run
        self.title = contents.title
        self.folder = results.folder.name if results.folder else ""
        self.command_line = shlex.join(["cellwarp", *run["arguments"]])
        self.notices = run["notices"][:NOTICES_SHOWN]
        self.options = {
            name: value
            for name, value in run["options"].items()
            if name not in RUNNING_OPTIONS and value not in (None, []) and value is not False
        }
        # A subfolder with a record of its own is another run.
        groups = {name: group for name, group in results.groups.items() if "run" not in group}
        try:
            self.model = contents.model(run["options"])
            self.design = results.get("design")
            parts = [
                self._part(name, group, contents, coordinates)
                for name, group in {"": results, **groups}.items()
            ]
        except (KeyError, AttributeError) as error:
            raise InputError(
                f"{results.folder}: a table or column is missing ({error}); run the analysis again"
            ) from error
        self.parts = [part for part in parts if part.pictures or part.tables]
        self.without_result = {
            f"{part.name}{part.name and ', '}{why}": count
            for part in (parts[:1] if parts[0].without_result else parts)
            for why, count in part.without_result.items()
        }

    @staticmethod
    def _part(name: str, results: Results, contents: Contents, coordinates: Any) -> Part:
        pictures = [
            _draw(plot, results, *arguments)
            for plot in contents.plots
            if plot.table in results
            for arguments in plot.calls(results, coordinates)
        ]
        return Part(
            name,
            [picture for picture in pictures if picture],
            list(_tables(contents, results)),
            _without_result(results),
        )
