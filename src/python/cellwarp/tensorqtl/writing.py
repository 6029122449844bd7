"""The engine's tables as tensorQTL's files."""

import gzip
import itertools
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

TEXT_COLUMNS = {"phenotype_id", "variant_id", "group_id", "locus_id", "cs_id"}
INTEGER_COLUMNS = {"start_distance", "end_distance", "ma_samples", "ma_count"}


def own_columns(rows: pa.Table, logp: bool) -> pa.Table:
    """The engine's tables have tensorQTL's columns first, and then `chrom` and its own others."""
    names = list(itertools.takewhile(lambda name: name != "chrom", rows.column_names))
    columns = {name: rows[name] for name in names}
    if logp:
        logs = {name: f"log10_{name}" for name in names if name != "pval_emt"}
        if "log10_pval_nominal" not in rows.column_names:
            logs["pval_nominal"] = "log10_pval"
        for name, log in logs.items():
            if name in columns and log in rows.column_names:
                columns[name] = pc.negate(rows[log].cast(pa.float64()))
    return pa.table(columns)


def _parquet_type(name: str) -> pa.DataType:
    if name in TEXT_COLUMNS:
        return pa.string()
    if name in INTEGER_COLUMNS:
        return pa.int32()
    if name == "locus":
        return pa.int64()
    return pa.float64() if "pval" in name else pa.float32()


class TableFile:
    """A Parquet or gzipped text file that takes its rows in parts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parquet: pq.ParquetWriter | None = None
        self._text: IO[str] | None = None

    def write(self, rows: pa.Table) -> None:
        if self._path.suffix == ".parquet":
            self._write_parquet(rows)
        else:
            self._write_text(rows.to_pandas())

    def _write_parquet(self, rows: pa.Table) -> None:
        schema = pa.schema([(name, _parquet_type(name)) for name in rows.column_names])
        if self._parquet is None:
            repeating = [name for name in rows.column_names if name in TEXT_COLUMNS]
            self._parquet = pq.ParquetWriter(self._path, schema, use_dictionary=repeating)
        self._parquet.write_table(rows.cast(schema))

    def _write_text(self, rows: pd.DataFrame) -> None:
        is_first = self._text is None
        if self._text is None:
            self._text = gzip.open(self._path, "wt", compresslevel=4, encoding="utf-8")  # noqa: SIM115
        rows.to_csv(self._text, sep="\t", index=False, header=is_first, float_format="%.6g")

    def close(self) -> None:
        for file in (self._parquet, self._text):
            if file is not None:
                file.close()


class Files:
    """One run's results, by the part of the name that follows the prefix."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._folder = folder
        self._prefix = prefix
        self._open: dict[str, TableFile] = {}

    def path(self, name: str) -> Path:
        return self._folder / f"{self._prefix}.{name.replace('/', '_')}"

    def write(self, name: str, rows: pa.Table) -> None:
        """Appends to that file."""
        if name not in self._open:
            self._open[name] = TableFile(self.path(name))
        self._open[name].write(rows)

    def close(self) -> None:
        for file in self._open.values():
            file.close()
