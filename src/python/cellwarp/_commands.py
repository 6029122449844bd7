"""Runs a command of the engine in this process, with its inputs and results in memory."""

import difflib
import functools
import inspect
import re
import tempfile
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from cellwarp import _core
from cellwarp._errors import InputError
from cellwarp._inputs import Inputs
from cellwarp._options import Option, with_keywords
from cellwarp._results import Results, read_file, read_results, with_index
from cellwarp._running import run_monitored

Function = TypeVar("Function", bound=Callable[..., Any])

# Takes consecutive rows of one table, which is then not kept.
Stream = Callable[[pa.Table], None]


@functools.cache
def options_of(command: str) -> list[Option]:
    return [Option(**facts) for facts in _core.Invocation(command).describe_options()]


def _text_array(ends: np.ndarray, text: np.ndarray, is_missing: np.ndarray) -> pa.Array:
    is_present = np.packbits(is_missing == 0, bitorder="little")
    buffers = [pa.py_buffer(array) for array in (is_present, ends, text)]
    raw = pa.Array.from_buffers(pa.large_binary(), len(is_missing), buffers)
    try:
        return raw.cast(pa.large_string())
    except pa.ArrowInvalid:
        mended = [value and value.decode(errors="replace") for value in raw.to_pylist()]
        return pa.array(mended, pa.large_string())


def _to_arrow(kind: str, words: np.ndarray, text: np.ndarray, is_missing: np.ndarray) -> pa.Array:
    if kind == "missing":
        return pa.nulls(len(is_missing))
    if kind == "text":
        return _text_array(words, text, is_missing)
    values = words[1:].view(np.float64) if kind == "real" else words[1:]
    return pa.array(values, mask=is_missing.view(bool) if is_missing.any() else None)


def _to_frame(parts: list[pa.Table]) -> pd.DataFrame:
    table = pa.concat_tables(parts, promote_options="permissive") if parts[1:] else parts[0]
    columns = [c.cast(pa.float64()) if pa.types.is_null(c.type) else c for c in table.columns]
    return pa.Table.from_arrays(columns, table.column_names).to_pandas()


class _Exchange:
    """What the engine calls in place of opening a file below the call's folder."""

    def __init__(self, inputs: Inputs, folder: Path, streams: Mapping[str, Stream]) -> None:
        self._inputs = inputs
        self._folder = folder
        self._streams = streams
        self._parts: dict[str, list[pa.Table]] = {}
        self._matrices: dict[str, pd.DataFrame] = {}

    def _name(self, path: Path) -> str:
        """Results are written one folder down, until the run has succeeded."""
        return "/".join(path.relative_to(self._folder).parts[1:])

    def element(self, path: Path) -> _core.Element | None:
        return self._inputs.elements.get(path)

    def take_rows(self, path: Path, header: list[str], columns: "list[_core.Column]") -> None:
        name = self._name(path)
        rows = pa.Table.from_arrays([_to_arrow(*column) for column in columns], header)
        if name in self._streams:
            self._streams[name](rows)
        else:
            self._parts.setdefault(name, []).append(rows)

    def take_matrix(
        self, path: Path, corner: str, rows: list[str], columns: list[str], values: np.ndarray
    ) -> None:
        index = pd.Index(rows, name=corner)
        self._matrices[self._name(path)] = pd.DataFrame(values, index, columns, copy=False)

    def results(self, reword: Callable[[str], str]) -> Results:
        run = read_file(self._folder / "run.json")
        contents = {name: read_file(self._folder / name) for name in run["outputs"]}
        contents |= self._matrices
        while self._parts:
            name, parts = self._parts.popitem()
            contents[name] = with_index(name, _to_frame(parts))
        run["outputs"] = sorted(contents)
        run["options"]["out"] = None
        return Results(_reworded(run, reword), contents)


def _reworded(record: Any, reword: Callable[[str], str]) -> Any:
    if isinstance(record, dict):
        return {key: _reworded(value, reword) for key, value in record.items()}
    if isinstance(record, list):
        return [_reworded(value, reword) for value in record]
    return reword(record) if isinstance(record, str) else record


def _set(invocation: _core.Invocation, option: Option, value: Any, inputs: Inputs) -> None:
    if option.is_flag:
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"`{option.keyword}` takes True or False, not {value!r}")
        if value != option.is_negated:
            invocation.set(option.key, "")
        return
    is_vector = isinstance(value, np.ndarray | pd.Series) and not option.takes_data
    is_list = is_vector or isinstance(value, list | tuple | pd.Index)
    if is_list and not (option.repeats or option.placeholder.endswith(",...")):
        raise TypeError(f"`{option.keyword}` takes one value, not several")
    texts = [inputs.to_text(option, item) for item in (value if is_list else [value])]
    for text in texts if option.repeats else [",".join(texts)]:
        invocation.set(option.key, text)


def _pair_up(
    command: str, positional: Sequence[Any], keywords: Mapping[str, Any]
) -> list[tuple[Option, Any]]:
    options, function = options_of(command), command.replace("-", "_")
    by_keyword = {word: o for o in options if not o.is_positional for word in o.keywords}
    pairs = list(zip([o for o in options if o.is_positional], positional, strict=True))
    for keyword, value in keywords.items():
        if keyword not in by_keyword:
            close = difflib.get_close_matches(keyword, by_keyword, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{function}() got an unexpected keyword argument {keyword!r}{hint}")
        pairs.append((by_keyword[keyword], value))
    given = [(option, value) for option, value in pairs if value is not None]
    for option in options:
        if option.is_needed and not any(option is other for other, _ in given):
            raise TypeError(f"{function}() needs the argument {option.keyword!r}")
    return given


def run_command(
    command: str,
    positional: Sequence[Any],
    keywords: Mapping[str, Any],
    streams: Mapping[str, Stream] | None = None,
) -> Results:
    """With the keyword `out`, the results go to that folder just as on the command line."""
    given = _pair_up(command, positional, keywords)
    with tempfile.TemporaryDirectory(prefix="cellwarp-", dir=keywords.get("scratch")) as temporary:
        root = Path(temporary).absolute()
        inputs = Inputs(root / "inputs")
        exchange = _Exchange(inputs, root / "results", streams or {})

        def without_folder(text: str) -> str:
            return re.sub(re.escape(f"{inputs.folder}/") + r"\d+/", "", text)

        def reword(message: str) -> str:
            return with_keywords(without_folder(message), options_of(command))

        invocation = _core.Invocation(command)
        try:
            for option, value in given:
                _set(invocation, option, value, inputs)
            if keywords.get("out") is None:
                invocation.set("out", str(root / "results"))
            run_monitored(
                lambda monitor: invocation.run(root, exchange, monitor),
                reword=reword,
                quiet=bool(keywords.get("quiet")),
            )
        except InputError as error:
            raise InputError(reword(str(error))) from None
        if keywords.get("out") is None:
            return exchange.results(without_folder)
    return read_results(keywords["out"])


def with_options_of(command: str) -> Callable[[Function], Function]:
    """Spells out a function's `**options` in its signature and its docstring."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())[:-1]
        lines = [inspect.getdoc(function) or "", "", "Other Parameters", "----------------"]
        for option in options_of(command):
            if option.is_positional:
                continue
            default = inspect.Parameter.empty if option.is_needed else option.keyword_default
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(option.keyword, kind, default=default))
            meaning = with_keywords(option.help, options_of(command))
            lines.append(f"{option.keyword} : {option.annotation}")
            lines.append(
                textwrap.indent(f"If False: {meaning}" if option.is_negated else meaning, "    ")
            )
        function.__doc__ = "\n".join(lines)
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return function

    return decorate
