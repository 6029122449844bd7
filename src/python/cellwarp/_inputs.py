"""Turns the value of a keyword argument into what a command takes: text, or the path of data."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cellwarp import _elements
from cellwarp._core import Element
from cellwarp._genotypes import Genotypes
from cellwarp._options import Option
from cellwarp._results import Results

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData
    from scipy.sparse import sparray, spmatrix

Input: TypeAlias = (
    "str | os.PathLike[str] | AnnData | MuData | pd.DataFrame | pd.Series[Any] | np.ndarray"
    " | sparray | spmatrix | Genotypes | Results"
)


def is_mudata(value: object) -> bool:
    return hasattr(value, "mod") and hasattr(value, "obsmap")


def is_anndata(value: object) -> bool:
    return hasattr(value, "obs") and hasattr(value, "layers") and not is_mudata(value)


class Inputs:
    """The data of one call. Matrices stay in memory, and tables become files below `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.elements: dict[Path, Element] = {}
        self._count = 0

    def to_text(self, option: Option, value: Any) -> str:
        if isinstance(value, str | os.PathLike):
            return os.fspath(value)
        if isinstance(value, int | float | np.number) and not isinstance(value, bool):
            return str(value)
        if not option.takes_data:
            raise TypeError(f"`{option.keyword}` takes {option.annotation}, not {_kind(value)}")
        return str(self._place(option, value))

    def _place(self, option: Option, value: Any) -> Path:
        self._count += 1
        folder = self.folder / str(self._count)
        folder.mkdir(parents=True)
        if isinstance(value, Results):
            return value.folder or _write_results(value, folder / option.keyword)
        if element := _as_element(option, value):
            self.elements[folder / _kind(value)] = element
            return folder / _kind(value)
        if not isinstance(value, pd.DataFrame | pd.Series | np.ndarray):
            raise TypeError(f"`{option.keyword}` takes a path or a table, not {_kind(value)}")
        return _write_table(pd.DataFrame(value), folder / option.keyword)


def _kind(value: object) -> str:
    return type(value).__name__


def _as_element(option: Option, value: Any) -> Element | None:
    if isinstance(value, Genotypes):
        return value.to_element()
    if is_mudata(value):
        return _elements.mudata(value)
    if is_anndata(value):
        return _elements.anndata(value)
    if option.takes_matrix and hasattr(value, "shape"):
        return _elements.bare_matrix(value)
    return None


def _to_arrow(values: "pd.Series[Any]") -> pa.Array:
    if pd.api.types.is_bool_dtype(values.dtype) or not pd.api.types.is_numeric_dtype(values.dtype):
        return pa.array([label or "NA" for label in _elements.labels(values)], pa.string())
    # The shortest text of a float32 would read back as another double.
    return pa.array(values.astype(np.float64) if values.dtype.kind == "f" else values)


def _write_table(table: pd.DataFrame, path: Path) -> Path:
    """Every digit is kept. An index of plain row numbers is left out."""
    is_numbered = table.index.names == [None] and pd.api.types.is_integer_dtype(table.index)
    if not is_numbered:
        table = table.reset_index(allow_duplicates=True)
    columns = [_to_arrow(table.iloc[:, position]) for position in range(table.shape[1])]
    arrow = pa.Table.from_arrays(columns, [str(name) for name in table.columns])
    pyarrow.csv.write_csv(arrow, path, pyarrow.csv.WriteOptions(delimiter="\t"))
    return path


def _write_results(results: Results, folder: Path) -> Path:
    folder.mkdir()
    (folder / "run.json").write_text(json.dumps(results.run))
    for name in filter(results.__contains__, results.run["outputs"]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = results[name]
        if isinstance(content, pd.DataFrame):
            _write_table(content, folder / name)
        else:
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder
