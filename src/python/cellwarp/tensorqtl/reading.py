"""Those of tensorQTL's inputs that the engine does not read itself."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from cellwarp._errors import InputError
from cellwarp._genotypes import Genotypes

BED_SUFFIXES = (".bed", ".bed.gz", ".bed.parquet")
PLACE_COLUMNS = ["#chr", "start", "end", "phenotype_id"]
# No variant is on this chromosome, so nothing counts as cis to a phenotype there.
NOWHERE = "unplaced"


def read_table(path: str, needed: Collection[str] = (), names: int = 1) -> pd.DataFrame:
    """Parquet or tab-separated text, whose first `names` columns are read as text."""
    try:
        if path.lower().endswith(".parquet"):
            table = pd.read_parquet(path)
            table = table if isinstance(table.index, pd.RangeIndex) else table.reset_index()
        else:
            text = dict.fromkeys(range(names), str)
            table = pd.read_csv(path, sep="\t", converters=text)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if absent := [name for name in needed if name not in table]:
        raise InputError(f"{path} has no column {absent[0]!r}; its columns are {list(table)[:20]}")
    return table


def placed(values: pd.DataFrame, ids: object, chromosomes: object, ends: object) -> pd.DataFrame:
    """Rows of values as a phenotype BED, each on a single base."""
    places = pd.DataFrame({"#chr": chromosomes, "end": ends, "phenotype_id": ids}, values.index)
    places.insert(1, "start", places["end"] - 1)
    return pd.concat([places, values], axis=1)


def read_phenotypes(path: str) -> pd.DataFrame:
    """A phenotype BED. A table without positions gets the chromosome `NOWHERE`."""
    if not path.lower().endswith(BED_SUFFIXES):
        table = read_table(path)
        return placed(table.iloc[:, 1:], table.iloc[:, 0].astype(str), NOWHERE, 1)
    table = read_table(path, names=len(PLACE_COLUMNS))
    if table.shape[1] <= len(PLACE_COLUMNS):
        raise InputError(f"{path} must have the tab-separated columns {PLACE_COLUMNS}, then donors")
    table.columns = pd.Index([*PLACE_COLUMNS, *table.columns[len(PLACE_COLUMNS) :]])
    return table.astype({"phenotype_id": str})


def phenotype_input(path: str, mode: str) -> str | pd.DataFrame:
    if mode.startswith("cis") and not path.lower().endswith(BED_SUFFIXES):
        raise InputError(f"{path}: --mode {mode} needs positions; give one of {BED_SUFFIXES}")
    return path if path.lower().endswith((".bed", ".bed.gz")) else read_phenotypes(path)


def genotype_input(path: str) -> str | Genotypes:
    """PLINK 2 is preferred to PLINK 1. A table of dosages is loaded; the rest is streamed."""
    for suffix in (".pgen", ".bed"):
        if Path(path + suffix).is_file():
            return path + suffix
    is_plink = path.endswith(".bed") and Path(path).with_suffix(".bim").is_file()
    if is_plink or not path.endswith((".bed", ".parquet", ".gz")) or ".vcf" in Path(path).suffixes:
        return path
    table = read_phenotypes(path).set_index("phenotype_id")
    variants = pd.DataFrame({"chrom": table["#chr"], "pos": pd.to_numeric(table["end"])})
    variants["chrom"] = variants["chrom"].replace(NOWHERE, "unknown")
    return Genotypes(table.iloc[:, 3:], variants)


def read_groups(path: str) -> dict[str, str]:
    try:
        table = pd.read_csv(path, sep="\t", header=None, dtype=str, usecols=[0, 1])
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} must hold a phenotype and its group on each line: {error}"
        ) from None
    return dict(zip(table[0], table[1], strict=True))
