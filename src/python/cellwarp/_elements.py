"""Lays out objects in memory as an h5ad or h5mu file would be, for the engine's readers.

Nothing is converted until the engine asks for it, and contiguous arrays are not copied.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cellwarp._core import Element
from cellwarp._errors import InputError

Members = Mapping[str, Callable[[], Element]]


def group(
    members: Members,
    text: Mapping[str, Sequence[str]] | None = None,
    integers: Mapping[str, Sequence[int]] | None = None,
) -> Element:
    made_once = [(name, functools.cache(make)) for name, make in members.items()]
    return Element.group(made_once, dict(text or {}), dict(integers or {}))


def _each(items: Mapping[Any, Any], convert: Callable[[Any], Element]) -> Members:
    def member(key: Any) -> Element:
        return convert(items[key])

    # anndata lists X among the layers, under None.
    return {str(key): functools.partial(member, key) for key in items if key is not None}


def labels(values: Any) -> list[str]:
    """Names as text; a missing one is empty."""
    listed = values.tolist()
    if pd.api.types.infer_dtype(listed, skipna=False) == "string":
        return listed
    return ["" if pd.isna(value) is True else str(value) for value in listed]


def _plain(array: Any) -> np.ndarray:
    """Contiguous, and of a type that the engine reads."""
    array = np.asarray(array)
    is_plain = array.dtype.kind in "biu" or array.dtype in (np.float32, np.float64)
    if is_plain and array.dtype.isnative:
        return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
    if array.dtype.kind not in "biufO":
        raise InputError(f"expected an array of real numbers, but its type is {array.dtype}")
    return np.ascontiguousarray(array, dtype=np.float64)


def _load_values(array: Any, first: int, count: int) -> np.ndarray:
    width = int(np.prod(array.shape[1:]))
    first_row, end_row = first // width, -(-(first + count) // width)
    start = first - first_row * width
    return _plain(array[first_row:end_row]).reshape(-1)[start : start + count]


def sliced(array: Any) -> Element:
    """Hands over a few rows at a time, so that the whole is never copied or loaded."""
    like = _plain(np.empty(1, array.dtype))
    return Element.loaded(array.shape, like, functools.partial(_load_values, array))


def _is_read_only_hdf5(node: Any) -> bool:
    """A file that is open for writing is locked against a second reader."""
    is_hdf5 = type(node).__module__.startswith("h5py")
    return is_hdf5 and node.file.mode == "r" and node.file.driver == "sec2"


def numbers(array: Any) -> Element:
    if _is_read_only_hdf5(array):
        return Element.stored(array.file.filename, array.name.lstrip("/"))
    if type(array).__module__.startswith(("h5py", "zarr")):
        return sliced(array)
    array = np.asarray(array)
    return Element.numbers(_plain(array)) if array.flags.c_contiguous else sliced(array)


def is_sparse(values: Any) -> bool:
    """True for SciPy's matrices, and for anndata's on disk."""
    return isinstance(getattr(values, "format", None), str)


def _compressed_arrays(values: Any) -> Mapping[str, Any]:
    if hasattr(values, "group"):
        return {name: values.group[name] for name in ("data", "indices", "indptr")}
    # SciPy's arrays may have spare room at their ends.
    end = values.indptr[-1]
    return {"data": values.data[:end], "indices": values.indices[:end], "indptr": values.indptr}


def matrix(values: Any) -> Element:
    if values is None:
        return Element.absent()
    if isinstance(values, pd.DataFrame):
        return frame(values)
    if type(values).__module__.startswith("dask"):
        return matrix(values.compute())
    if type(values).__module__.startswith("cupy"):
        return matrix(values.get())
    if not is_sparse(values):
        return numbers(values)
    if values.format not in ("csr", "csc"):
        values = values.tocsr()
    return group(
        _each(_compressed_arrays(values), numbers),
        {"encoding-type": [f"{values.format}_matrix"]},
        {"shape": values.shape},
    )


def column(values: "pd.Series[Any]") -> Element:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return numbers(values.to_numpy())
    if pd.api.types.is_numeric_dtype(values.dtype):
        return numbers(values.to_numpy(np.float64, na_value=np.nan))
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return Element.text(labels(values))
    categories = values.cat.categories
    return group(
        {
            "codes": lambda: numbers(values.cat.codes.to_numpy()),
            "categories": lambda: column(pd.Series(categories)),
        }
    )


def frame(table: pd.DataFrame) -> Element:
    # A slash would read as a step down the hierarchy.
    names = [str(name).replace("/", "_") for name in table.columns]
    members = dict(_each(dict(zip(names, range(len(names)), strict=True)), _column_of(table)))
    members["_index"] = lambda: Element.text(labels(table.index))
    return group(members, {"_index": ["_index"], "column-order": names})


def _column_of(table: pd.DataFrame) -> Callable[[int], Element]:
    return lambda position: column(table.iloc[:, position])


def _annotations(data: Any) -> dict[str, Callable[[], Element]]:
    return {
        "obs": lambda: frame(data.obs),
        "var": lambda: frame(data.var),
        "obsm": lambda: group(_each(data.obsm, matrix)),
        "obsp": lambda: group(_each(data.obsp, matrix)),
    }


def anndata(data: Any) -> Element:
    members = _annotations(data)
    members["layers"] = lambda: group(_each(data.layers, matrix))
    members["X"] = lambda: matrix(data.X)
    if (raw := data.raw) is not None:
        members["raw"] = lambda: group({"X": lambda: matrix(raw.X), "var": lambda: frame(raw.var)})
    return group(members)


def mudata(data: Any) -> Element:
    members = _annotations(data)
    members["mod"] = lambda: group(_each(data.mod, anndata))
    members["obsmap"] = lambda: group(_each(data.obsmap, lambda rows: numbers(np.ravel(rows))))
    return group(members)


def bare_matrix(values: Any) -> Element:
    """Cells x features, named by a DataFrame's labels or else by number. It is X and obsm["X"]."""
    if len(values.shape) != 2:
        raise InputError(f"expected a matrix of cells x features, but its shape is {values.shape}")
    cells, features = (pd.RangeIndex(size) for size in values.shape)
    if isinstance(values, pd.DataFrame):
        cells, features, values = values.index, values.columns, values.to_numpy()  # type: ignore[assignment]
    return group(
        {
            "X": lambda: matrix(values),
            "obs": lambda: frame(pd.DataFrame(index=cells)),
            "var": lambda: frame(pd.DataFrame(index=features)),
            "obsm": lambda: group({"X": lambda: matrix(values)}),
        }
    )
