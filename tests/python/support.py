import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[2]
CELLWARP = Path(sys.executable).with_name("cellwarp")


def run(*arguments, **settings):
    words = [str(argument) for argument in arguments]
    return subprocess.run(words, capture_output=True, text=True, timeout=300, **settings)


def succeed(*arguments, **settings):
    finished = run(*arguments, **settings)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def python(script, *arguments, **settings):
    return succeed(sys.executable, "-c", script, *arguments, **settings)


def flags(options):
    return [
        word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)
    ]


def assert_same_tables(found, expected, rtol=0.0, atol=1e-300):
    """Whole numbers in a file read back as integers, so types are not compared."""
    assert list(found) == list(expected)
    for name in expected:
        if isinstance(expected[name], pd.DataFrame):
            pd.testing.assert_frame_equal(
                _comparable(found[name]),
                _comparable(expected[name]),
                check_dtype=False,
                check_index_type=False,
                check_column_type=False,
                check_exact=rtol == 0,
                **({"rtol": rtol, "atol": atol} if rtol else {}),
                obj=name,
            )
        else:
            assert found[name] == expected[name], name


def _comparable(table):
    """Gaps in text are None or NaN by the version of pandas, and a column may be all gaps."""
    table = table.copy()
    for name in table:
        if table[name].isna().all() or not pd.api.types.is_numeric_dtype(table[name]):
            table[name] = table[name].astype(object).where(table[name].notna(), "NA")
    return table
