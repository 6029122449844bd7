"""What `cellwarp report` hands over to. Its arguments are those of `main`, empty if not given."""

import sys
import warnings

import matplotlib
import pandas as pd

from cellwarp._errors import InputError
from cellwarp.report import write_report


def read_coordinates(path: str) -> pd.DataFrame:
    separator = "," if ".csv" in path.lower() else "\t"
    try:
        return pd.read_csv(path, sep=separator, converters={0: str}, index_col=0).rename(index=str)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read as a table of coordinates: {error}") from None


def main(folder: str, page: str, coordinates: str) -> int:
    matplotlib.use("agg")
    # A label in a script that the font lacks is still named in the page's tables.
    warnings.filterwarnings("ignore", "Glyph .* missing from")
    try:
        places = read_coordinates(coordinates) if coordinates else None
        written = write_report(folder, page or None, coordinates=places)
    except InputError as error:
        message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(error))
        print(f"cellwarp: error: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("cellwarp: error: cancelled", file=sys.stderr)
        return 1
    print(written)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
