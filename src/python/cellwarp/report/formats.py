"""Values as the page shows them."""

import math
import numbers
import platform

import matplotlib
import numpy as np
import pandas as pd


def shown(value: object) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(shown(item) for item in value) or "–"
    if isinstance(value, numbers.Real):
        number = float(value)
        is_whole = abs(number) < 1e15 and (number.is_integer() or abs(number) >= 1000)
        return f"{number:,.0f}" if is_whole else f"{number:.3g}"
    return str(value)


def words(key: object) -> str:
    return str(key).replace("_", " ")


def library_versions() -> dict[str, str]:
    return {
        "Python": platform.python_version(),
        "pandas": pd.__version__,
        "matplotlib": matplotlib.__version__,
    }
