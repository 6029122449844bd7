"""An engine for single-cell genomics, on a GPU or any CPU.

- `cellwarp.tl` runs the analyses, on AnnData, MuData, DataFrames, arrays or files.
- `cellwarp.pl` plots their `Results`, and `cellwarp.write_report` makes a page of them.
- `cellwarp.read_results` opens a folder that the `cellwarp` command wrote.
- `cellwarp.hotspot` has the interface of the Hotspot package.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from cellwarp._errors import DeviceError, InputError

__all__ = [
    "DeviceError",
    "Genotypes",
    "InputError",
    "Results",
    "__version__",
    "hotspot",
    "pl",
    "read_results",
    "tl",
    "write_report",
]

if TYPE_CHECKING:
    from cellwarp import hotspot, pl, tl
    from cellwarp._genotypes import Genotypes
    from cellwarp._results import Results, read_results
    from cellwarp.report import write_report

    __version__: str
else:
    _HOMES = {
        "Genotypes": "_genotypes",
        "Results": "_results",
        "read_results": "_results",
        "write_report": "report",
    }

    # pandas and matplotlib take most of a second to import, so each part loads on first use.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("cellwarp._core").version()
        if name in _HOMES:
            return getattr(importlib.import_module(f"cellwarp.{_HOMES[name]}"), name)
        if name in __all__:
            return importlib.import_module(f"cellwarp.{name}")
        raise AttributeError(f"module 'cellwarp' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
