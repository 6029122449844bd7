"""Writes the stub that types each command's keyword arguments. It runs while the wheel is built.

Usage: write_keywords.py FOLDER_OF_THE_EXTENSION STUB
"""

import importlib
import sys
from pathlib import Path
from typing import Any

from cellwarp._options import Option

HEAD = '''\
"""The commands' keyword arguments, generated from their declarations in C++."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, Required, TypedDict

from cellwarp._inputs import Input
'''


def typed_dict(command: str, core: Any) -> str:
    lines = [f"class {command.title().replace('-', '')}Keywords(TypedDict, total=False):"]
    for facts in core.Invocation(command).describe_options():
        option = Option(**facts)
        if not option.is_positional:
            wrapper = "Required[{}]" if option.is_needed else "{} | None"
            lines += [
                f"    {word}: {wrapper.format(option.annotation)}" for word in option.keywords
            ]
    return "\n".join(lines) + "\n"


def main() -> None:
    folder, stub = sys.argv[1:]
    sys.path.insert(0, folder)
    core = importlib.import_module("_core")
    classes = [typed_dict(command, core) for command in core.command_names()]
    Path(stub).write_text("\n".join([HEAD, *classes]))


if __name__ == "__main__":
    main()
