"""The results of an analysis, from a call in Python or from a folder."""

import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from cellwarp._errors import InputError

# Their first column does not name their rows, so they are indexed by row number.
LONG_TABLES = {
    "concordance",
    "draws",
    "left_out",
    "linkage",
    "neighborhood_cells",
    "outliers",
    "pairs",
    "posterior",
    "predictive",
    "samples",
    "signals",
    "tuning",
}
# Their columns have the user's names, and hold numbers. So do those of all other compressed tables.
MATRICES = {"covariates", "fitted_counts", "overlap_counts"}
# Read as text even if they look like numbers, as clusters and chromosomes often do.
TEXT_COLUMNS = re.compile(
    r"node|parent|gene|symbol|donor|sample|population|chrom|#chr|name|term|covariate|test|folder"
    r"|variant_id|phenotype_id|group_id|region|runner_up|flat|tree_[a-z]+|label_set\d+"
    r"|(index_)?cell|((lead|eqtl)_)?cell_type|((first|second|binomial|published|set)_)?labels?"
    r"|(effect|other|reference|alternative)_allele"
)
RECORD_KEYS = {
    "version",
    "command",
    "arguments",
    "options",
    "found",
    "dropped",
    "notices",
    "outputs",
}
TABLE_SUFFIXES = (".tsv", ".tsv.gz", ".bed.gz")
SUFFIXES = (*TABLE_SUFFIXES, ".json", ".nwk")


def key_of(file: str) -> str:
    """The name without its extensions."""
    folder, slash, name = file.rpartition("/")
    return folder + slash + name.partition(".")[0]


def _is_long(file: str) -> bool:
    return PurePosixPath(key_of(file)).name in LONG_TABLES or file.endswith(".bed.gz")


def with_index(file: str, table: pd.DataFrame) -> pd.DataFrame:
    return table if _is_long(file) else table.set_index(table.columns[0])


def read_table(path: Path, *, rows_at_a_time: int | None = None) -> Any:
    """A table as the engine wrote it, or with `rows_at_a_time` an iterator over its parts."""
    header = pd.read_csv(path, sep="\t", nrows=0, encoding_errors="replace").columns
    is_long = _is_long(path.name)
    is_matrix = key_of(path.name) in MATRICES or (path.suffix == ".gz" and not is_long)
    text = [] if is_matrix else [name for name in header if TEXT_COLUMNS.fullmatch(name)]
    if not is_long:
        text.append(header[0])
    return pd.read_csv(
        path,
        sep="\t",
        dtype=dict.fromkeys(text, str),
        keep_default_na=False,
        na_values=["NA"],
        encoding_errors="replace",
        chunksize=rows_at_a_time,
    )


def _without_apostrophes(table: pd.DataFrame) -> pd.DataFrame:
    """The engine puts one before text that a spreadsheet would run as a formula."""
    guard = re.compile(r"^'(?=[=+\-@\t\r])")
    for name in table.columns[[not pd.api.types.is_numeric_dtype(t) for t in table.dtypes]]:
        table[name] = table[name].str.replace(guard, "", regex=True)
    return table.rename(columns=lambda name: guard.sub("", name))


def read_file(path: Path) -> Any:
    try:
        if path.name.endswith(TABLE_SUFFIXES):
            return with_index(path.name, _without_apostrophes(read_table(path)))
        text = path.read_text(encoding="utf-8", errors="replace")
        return json.loads(text) if path.suffix == ".json" else text
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read ({error}); run the analysis again") from None


class Results(Mapping[str, Any]):
    """What an analysis found, under the names of the command's files.

    `genes.tsv` is `results.genes` or `results["genes"]`, a DataFrame. A JSON file is a dict, and
    a tree is text. Where results go to a folder for each cell type, `results.groups["B"]` holds
    that type's.

    Attributes
    ----------
    run
        The record of `run.json`: options, device, findings, what was dropped, notices and times.
    folder
        Where the files are, or None if the results are only in memory.
    """

    __module__ = "cellwarp"

    def __init__(
        self,
        run: dict[str, Any],
        contents: Mapping[str, Any] | None = None,
        folder: Path | None = None,
    ) -> None:
        self.run = run
        self.folder = folder
        self._files = {key_of(file): file for file in run["outputs"] if file.endswith(SUFFIXES)}
        self._contents = dict(contents or {})

    def __getitem__(self, name: str) -> Any:
        file = self._files.get(key_of(name))
        if file is None:
            raise KeyError(f"there is no result {name!r}; there are {', '.join(self) or 'none'}")
        if file not in self._contents and self.folder is not None:
            self._contents[file] = read_file(self.folder / file)
        return self._contents[file]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and key_of(name) in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in self if name.isidentifier())]

    def __repr__(self) -> str:
        found = [f"  {what.replace('_', ' ')}: {value}" for what, value in self.found.items()]
        return "\n".join([f"Results of {self.command}", *found, f"  tables: {', '.join(self)}"])

    @property
    def command(self) -> str:
        return self.run["command"]

    @property
    def found(self) -> dict[str, Any]:
        """The headline figures."""
        return self.run["found"]

    @functools.cached_property
    def groups(self) -> dict[str, "Results"]:
        """The results in each subfolder."""
        names = sorted({file.partition("/")[0] for file in self._files.values() if "/" in file})
        return {name: self._group(name) for name in names}

    def _group(self, name: str) -> "Results":
        def inside(files: Any) -> list[str]:
            return [file.partition("/")[2] for file in files if file.startswith(name + "/")]

        return Results(
            {**self.run, "outputs": inside(self._files.values())},
            {file: self._contents[f"{name}/{file}"] for file in inside(self._contents)},
            self.folder and self.folder / name,
        )

    def select(self, name: str, keep: Callable[[pd.DataFrame], Any]) -> pd.DataFrame:
        """The rows of a long table that `keep` marks, without loading the rest from a folder.

        >>> results.select("pairs", lambda rows: rows.pval_nominal < 1e-5)
        """
        file = self._files.get(key_of(name))
        if file is None or file in self._contents or self.folder is None:
            return self[name][keep(self[name])]
        with read_table(self.folder / file, rows_at_a_time=1_000_000) as parts:
            return pd.concat([part[keep(part)] for part in map(_without_apostrophes, parts)])


def read_results(folder: str | os.PathLike[str]) -> Results:
    """Opens a folder that a command wrote. Each table is read when it is first used."""
    folder = Path(folder).absolute()
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} has no run.json; name the --out folder of a finished command")
    run = read_file(folder / "run.json")
    if not isinstance(run, dict) or not run.keys() >= RECORD_KEYS:
        raise InputError(f"{folder / 'run.json'} is not the record of a cellwarp command")
    for file in map(PurePosixPath, run["outputs"]):
        if file.is_absolute() or ".." in file.parts:
            raise InputError(f"{folder / 'run.json'} lists {file}, which lies outside the folder")
    return Results(run, folder=folder)
