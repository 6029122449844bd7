"""Each of tensorQTL's modes, as a call of the `eqtl` command."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cellwarp import _core
from cellwarp._commands import Stream, run_command
from cellwarp._errors import InputError
from cellwarp.tensorqtl import reading
from cellwarp.tensorqtl.writing import Files, own_columns

BETA_COLUMNS = ["beta_shape1", "beta_shape2", "true_df", "pval_true_df", "pval_beta"]
# Makes an eGene of each phenotype that is tested.
EVERY_PHENOTYPE: dict[str, Any] = {"fdr": 1, "qvalue_lambda": 0}
SUSIE_SUMMARY = "SuSiE_summary.parquet"


def _map(args: Namespace, pairs: Stream | None = None, /, **options: Any) -> dict[str, pa.Table]:
    """Streams the pairs, and returns the other tables."""
    shared = {
        "genotypes": reading.genotype_input(args.genotype_path),
        "covariates": args.covariates,
        "paired_covariate": args.paired_covariate,
        "hard_calls": not args.dosages,
        "window": args.window,
        "maf": args.maf_threshold,
        "device": args.device,
        "threads": args.threads,
        "memory": args.memory,
    }
    if "phenotypes" not in options:
        shared["phenotypes"] = reading.phenotype_input(args.phenotypes, args.mode)
    parts: dict[str, list[pa.Table]] = {"genes": [], "signals": []}
    streams: dict[str, Stream] = {f"{name}.tsv": found.append for name, found in parts.items()}
    run_command("eqtl", [], shared | options, streams | ({"pairs.tsv.gz": pairs} if pairs else {}))
    return {
        name: pa.concat_tables(found, promote_options="permissive")
        for name, found in parts.items()
        if found
    }


def _permutation_options(args: Namespace) -> dict[str, Any]:
    return {
        "permutations": args.permutations,
        "phenotype_groups": args.phenotype_groups,
        "seed": args.seed,
        "tensorqtl_stream": args.seed is not None,
    }


def _gene_rows(table: pa.Table, args: Namespace) -> pd.DataFrame:
    """The tested genes. Their groups follow `pval_beta`."""
    tested = table.filter(pc.is_valid(table["variant_id"]))
    rows = own_columns(tested, args.logp).to_pandas()
    if "group_id" in table.column_names:
        for name in ("group_size", "group_id"):
            rows.insert(list(rows).index("pval_beta") + 1, name, tested[name].to_numpy())
    return rows


def _arrow(rows: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(rows, preserve_index=False)


def _significant_genes(args: Namespace, needed: list[str]) -> pd.DataFrame:
    table = reading.read_table(args.cis_output, ["phenotype_id", *needed])
    table = table.astype({name: str for name in ("phenotype_id", "group_id") if name in table})
    return table[table["qval"] <= args.fdr] if "qval" in table else table


def _significant_phenotypes(args: Namespace, genes: pd.DataFrame) -> pd.DataFrame:
    """The rows of the phenotype file for `genes`, or for all members of their groups."""
    if genes.empty:
        raise InputError(f"{args.cis_output} has no phenotype with qval <= {args.fdr}")
    phenotypes = reading.read_phenotypes(args.phenotypes)
    ids = phenotypes["phenotype_id"]
    is_wanted = ids.isin(genes["phenotype_id"])
    if args.phenotype_groups is not None and "group_id" in genes:
        is_wanted |= ids.map(reading.read_groups(args.phenotype_groups)).isin(genes["group_id"])
    if not is_wanted.any():
        raise InputError(f"{args.phenotypes} has none of the eGenes of {args.cis_output}")
    return phenotypes[is_wanted]


def cis(args: Namespace, files: Files) -> None:
    options = {"fdr": args.fdr, "qvalue_lambda": args.qvalue_lambda}
    genes = _gene_rows(_map(args, **options, **_permutation_options(args))["genes"], args)
    if args.disable_beta_approx:
        genes[BETA_COLUMNS] = np.nan
        genes["qval"] = _core.q_values(genes["pval_perm"].tolist(), args.qvalue_lambda)
        del genes["pval_nominal_threshold"]
    files.write("cis_qtl.txt.gz", _arrow(genes))


class _SignificantPairs:
    """Picks the pairs of each eGene that lie below its nominal threshold."""

    def __init__(self, args: Namespace) -> None:
        facts = ["pval_nominal_threshold", "pval_nominal", "pval_beta"]
        self._groups = args.phenotype_groups and reading.read_groups(args.phenotype_groups)
        self._key = "group_id" if self._groups else "phenotype_id"
        genes = _significant_genes(args, ["qval", self._key, *facts]).set_index(self._key)
        self._genes = genes[facts].rename(columns={"pval_nominal": "min_pval_nominal"})
        self._logp = args.logp

    def among(self, rows: pa.Table) -> pa.Table:
        loosest = np.nan_to_num(self._genes["pval_nominal_threshold"].max())
        near = rows.filter(pc.less(rows["pval_nominal"].cast(pa.float64()), loosest))
        pairs = own_columns(near, self._logp).to_pandas()
        if self._groups:
            pairs.insert(1, "group_id", pairs["phenotype_id"].map(self._groups).astype(object))
        pairs = pairs.join(self._genes, on=self._key)
        return _arrow(pairs[near["pval_nominal"].to_numpy() < pairs["pval_nominal_threshold"]])


def cis_nominal(args: Namespace, files: Files) -> None:
    significant = _SignificantPairs(args) if args.cis_output else None

    def write_pairs(rows: pa.Table) -> None:
        if significant:
            files.write("cis_qtl.signif_pairs.parquet", significant.among(rows))
        if args.best_only and args.interaction or len(rows) == 0:
            return
        # Each chromosome's pairs come in one run.
        start = 0
        for run in pc.value_counts(rows["chrom"]).to_pylist():
            part = own_columns(rows.slice(start, run["counts"]), args.logp)
            files.write(f"cis_qtl_pairs.{run['values']}.parquet", part)
            start += run["counts"]

    if args.interaction is None:
        _map(args, write_pairs, mode="nominal")
        return
    options = {"interaction": args.interaction, "interaction_maf": args.maf_threshold_interaction}
    genes = _map(args, write_pairs, mode="interaction", **options)["genes"]
    files.write("cis_qtl_top_assoc.txt.gz", _arrow(_gene_rows(genes, args)))


def cis_independent(args: Namespace, files: Files) -> None:
    phenotypes = _significant_phenotypes(args, _significant_genes(args, ["qval"]))
    # With only the eGenes, the largest of their p-values is the threshold for a signal.
    options = EVERY_PHENOTYPE | _permutation_options(args)
    signals = _map(args, mode="independent", phenotypes=phenotypes, max_signals=100, **options)[
        "signals"
    ]
    files.write("cis_independent_qtl.txt.gz", _arrow(_gene_rows(signals, args)))


def _fine_map(args: Namespace, phenotypes: pd.DataFrame) -> pa.Table:
    # No phenotype is turned away, so the quick ACAT test can stand in for permutations.
    options = EVERY_PHENOTYPE | {"acat": True, "max_signals": args.max_effects}
    signals = _map(args, mode="susie", phenotypes=phenotypes, **options)["signals"]
    return own_columns(signals, logp=False)


def cis_susie(args: Namespace, files: Files) -> None:
    phenotypes = _significant_phenotypes(args, _significant_genes(args, []))
    files.write(SUSIE_SUMMARY, _fine_map(args, phenotypes))


def trans_susie(args: Namespace, files: Files) -> None:
    """Each locus becomes a phenotype of its own, placed there."""
    loci = reading.read_table(args.susie_loci, ["phenotype_id", "chr"], names=0)
    loci = loci.rename(columns={"position": "pos"}).astype({"phenotype_id": str})
    values = reading.read_phenotypes(args.phenotypes).set_index("phenotype_id").iloc[:, 3:]
    if "pos" not in loci or not loci["phenotype_id"].isin(values.index).all():
        raise InputError(f"{args.susie_loci} needs a `pos`, and phenotypes of {args.phenotypes}")
    loci["locus"] = loci.groupby("phenotype_id").cumcount() + 1
    loci["locus_id"] = loci["phenotype_id"] + "_" + loci["locus"].astype(str)
    rows = values.loc[loci["phenotype_id"]].set_axis(loci.index)
    phenotypes = reading.placed(rows, loci["locus_id"], loci["chr"], loci["pos"])

    sets = _fine_map(args, phenotypes).to_pandas().rename(columns={"phenotype_id": "locus_id"})
    names = loci[["phenotype_id", "locus", "locus_id"]].sort_values("locus", kind="stable")
    files.write(SUSIE_SUMMARY, _arrow(names.merge(sets.astype({"locus_id": str}))))


def trans(args: Namespace, files: Files) -> None:
    if args.return_dense:
        return _trans_dense(args, files)
    name = "trans_qtl_pairs." + ("txt.gz" if args.output_text else "parquet")

    def write_pairs(rows: pa.Table) -> None:
        pairs = own_columns(rows, args.logp)
        files.write(name, pairs if args.return_r2 else pairs.drop_columns("r2"))

    _map(args, write_pairs, mode="trans", pval_threshold=args.pval_threshold)


def _trans_dense(args: Namespace, files: Files) -> None:
    phenotypes = reading.read_phenotypes(args.phenotypes).assign(**{"#chr": reading.NOWHERE})
    parts: list[pa.Table] = []
    _map(args, parts.append, mode="trans", phenotypes=phenotypes, pval_threshold=1)
    pairs = pd.concat([own_columns(part, args.logp).to_pandas() for part in parts])

    ids = pd.Index(phenotypes["phenotype_id"])
    rows, variants = pd.factorize(pairs["variant_id"])
    variants = pd.Index(variants, name="variant_id")
    for column, name in {"pval": "pval", "b": "beta", "b_se": "beta_se"}.items():
        dense = np.full((len(variants), len(ids)), np.nan, "f8" if column == "pval" else "f4")
        dense[rows, ids.get_indexer(pd.Index(pairs["phenotype_id"]))] = pairs[column]
        pd.DataFrame(dense, variants, ids).to_parquet(files.path(f"trans_qtl_{name}.parquet"))
    frequencies = pairs.drop_duplicates("variant_id").set_index("variant_id")[["af"]]
    frequencies.astype(np.float32).to_parquet(files.path("trans_qtl_af.parquet"))
