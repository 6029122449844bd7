"""Hands Hotspot's arrays and tables to the engine."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from cellwarp import _core, _elements
from cellwarp._errors import InputError
from cellwarp._running import run_monitored

T = TypeVar("T")


def run(step: Callable[[_core.Context], T], use_gpu: bool = False) -> T:
    device = "cuda" if use_gpu else "cpu"
    return run_monitored(lambda monitor: step(_core.Context(monitor, device)))


def doubles(values: Any) -> np.ndarray:
    return np.ascontiguousarray(values, dtype=np.float64)


def null_model(name: str) -> _core.NullModel:
    if name not in _core.NullModel.__members__:
        raise InputError(f"`model` is {name!r}; give one of {list(_core.NullModel.__members__)}")
    return _core.NullModel[name]


def open_counts(genes_by_cells: Any) -> _core.Counts:
    """Takes the matrix by whichever of its sides lies in rows, so that it is not copied."""
    genes, cells = genes_by_cells.shape
    if _elements.is_sparse(genes_by_cells):
        rows_are_cells = genes_by_cells.format == "csc"
    else:
        genes_by_cells = np.asarray(genes_by_cells)
        rows_are_cells = not genes_by_cells.flags.c_contiguous
    stored = genes_by_cells.T if rows_are_cells else genes_by_cells
    return _core.Counts(_elements.matrix(stored), cells, genes, rows_are_cells)


def open_study(
    context: _core.Context,
    counts: Any,
    model: str,
    depth: Any,
    neighbors: Any,
    weights: Any,
    cells: list[str],
) -> _core.Study:
    depth = doubles(depth)
    if model == "none" and not (depth > 0).all():
        # Sums of standardised values say nothing about depth.
        depth = depth[:0]
    neighbors = np.ascontiguousarray(neighbors, dtype=np.int64)
    return _core.Study(
        context, open_counts(counts), neighbors, doubles(weights), null_model(model), depth, cells
    )


def flatten_tree(root: Any) -> tuple[list[int], list[str]]:
    """The parent and name of each node of an ete tree, parents first."""
    if not hasattr(root, "children"):
        raise InputError("`tree` must be an ete3 node, or have its `name` and `children`")
    nodes, parents = [root], [-1]
    for position, node in enumerate(nodes):
        nodes.extend(node.children)
        parents.extend([position] * len(node.children))
    return parents, ["" if node.children else str(node.name) for node in nodes]
