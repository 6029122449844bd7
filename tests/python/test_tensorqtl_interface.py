"""`cellwarp-tensorqtl` against the `eqtl` command, tensorQTL's recorded results, and tensorQTL."""

import importlib.util
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import cellwarp as cw
from cellwarp.tensorqtl.__main__ import run as run_mode
from cellwarp.tensorqtl.arguments import parse
from support import CELLWARP, run, succeed

COMMAND = CELLWARP.with_name("cellwarp-tensorqtl")
PAIR_COLUMNS = ["phenotype_id", "variant_id", "start_distance", "af", "ma_samples", "ma_count"]
GENE_COLUMNS = [
    "phenotype_id",
    "num_var",
    "beta_shape1",
    "beta_shape2",
    "true_df",
    "pval_true_df",
    "variant_id",
    "start_distance",
    "end_distance",
    "ma_samples",
    "ma_count",
    "af",
    "pval_nominal",
    "slope",
    "slope_se",
    "pval_perm",
    "pval_beta",
]


def read(path):
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, sep="\t")


class Runner:
    def __init__(self, genotypes, phenotypes, folder, *shared):
        self.inputs, self.folder, self.shared = [genotypes, phenotypes], folder, shared

    def words(self, prefix, *more):
        return [
            str(word) for word in (*self.inputs, prefix, "-o", self.folder, *self.shared, *more)
        ]

    def __call__(self, *more, prefix="x"):
        run_mode(parse(self.words(prefix, *more)), [])

    def path(self, name, prefix="x"):
        return self.folder / f"{prefix}.{name}"

    def read(self, name, prefix="x"):
        return read(self.path(name, prefix))

    def pairs(self):
        files = sorted(self.folder.glob("x.cis_qtl_pairs.*.parquet"))
        return pd.concat(map(read, files), ignore_index=True)

    def with_cis_output(self, *more):
        self("--qvalue_lambda", 0, *more)
        return "--cis_output", self.path("cis_qtl.txt.gz")


NEAR = {"window": 20_000, "permutations": 500}


@pytest.fixture
def qtl(study, tmp_path):
    shared = ["--covariates", study / "covariates.tsv", "--window", 20_000, "--permutations", 500]
    return Runner(study / "genotypes", study / "phenotypes.bed.gz", tmp_path, *shared)


def test_the_installed_command_writes_genes_and_a_log(qtl, eqtl_inputs):
    succeed(COMMAND, *qtl.words("x", "--seed", 5))
    genes = qtl.read("cis_qtl.txt.gz")
    assert list(genes) == [*GENE_COLUMNS, "qval", "pval_nominal_threshold"]
    assert genes["ma_count"].dtype == np.int64
    expected = cw.tl.eqtl(**eqtl_inputs, **NEAR, seed=5, tensorqtl_stream=True).genes
    expected = expected.dropna(subset="variant_id").reset_index()[list(genes)]
    pd.testing.assert_frame_equal(genes, expected, check_dtype=False, rtol=1e-5, atol=0)
    assert sorted(path.name for path in qtl.folder.iterdir())[1:] == ["x.tensorQTL.cis.log"]


def test_bad_input_exits_with_two_and_keeps_earlier_results(qtl):
    qtl.path("cis_qtl.txt.gz").write_text("earlier")
    finished = run(COMMAND, *qtl.words("x", "--covariates", "absent.tsv"))
    assert (finished.returncode, "Traceback" in finished.stderr) == (2, False)
    assert "absent.tsv" in finished.stderr
    assert [path.read_text() for path in qtl.folder.iterdir()] == ["earlier"]
    assert run(COMMAND, *qtl.words("x", "--mode", "cis_susie")).returncode == 2


def test_pairs_by_chromosome_and_the_significant_ones(qtl, eqtl_inputs):
    qtl("--mode", "cis_nominal", *qtl.with_cis_output())
    expected = cw.tl.eqtl(**eqtl_inputs, **NEAR, mode="nominal").pairs
    for chromosome, rows in expected.groupby("chrom"):
        path = qtl.path(f"cis_qtl_pairs.{chromosome}.parquet")
        schema = pq.read_schema(path)
        assert schema.names == [*PAIR_COLUMNS, "pval_nominal", "slope", "slope_se"]
        assert " ".join(map(str, schema.types[2:])) == "int32 float int32 int32 double float float"
        rows = rows[schema.names].reset_index(drop=True)
        pd.testing.assert_frame_equal(read(path), rows, check_dtype=False, rtol=1e-6, atol=0)

    egenes = qtl.read("cis_qtl.txt.gz").query("qval <= 0.05").set_index("phenotype_id")
    thresholds = expected["phenotype_id"].map(egenes["pval_nominal_threshold"])
    significant = qtl.read("cis_qtl.signif_pairs.parquet")
    assert list(significant)[-3:] == ["pval_nominal_threshold", "min_pval_nominal", "pval_beta"]
    wanted = expected[expected["pval_nominal"] < thresholds]
    assert list(significant["pval_nominal"]) == list(wanted["pval_nominal"]) != []


def test_logp_and_no_beta_approximation(qtl):
    qtl("--mode", "cis_nominal")
    plain = qtl.pairs()["pval_nominal"]
    qtl("--mode", "cis_nominal", "--logp")
    np.testing.assert_allclose(qtl.pairs()["pval_nominal"], -np.log10(plain), atol=1e-12)

    qtl("--disable_beta_approx", "--qvalue_lambda", 0)
    genes = qtl.read("cis_qtl.txt.gz")
    assert genes["pval_beta"].isna().all()
    from scipy.stats import false_discovery_control

    np.testing.assert_allclose(genes["qval"], false_discovery_control(genes["pval_perm"]), 1e-4)


def write_interaction(study, path):
    donors = read(study / "donors.tsv")
    donors[["donor", "age"]].to_csv(path, sep="\t", header=False, index=False)
    return path


def test_interactions(qtl, study, tmp_path_factory):
    table = write_interaction(study, tmp_path_factory.mktemp("in") / "age.tsv")
    qtl("--mode", "cis_nominal", "--interaction", table, "--best_only")
    assert not list(qtl.folder.glob("*.parquet"))
    qtl("--mode", "cis_nominal", "--interaction", table)
    terms = ["pval_g", "b_g", "b_g_se", "pval_i", "b_i", "b_i_se", "pval_gi", "b_gi", "b_gi_se"]
    assert list(qtl.pairs()) == PAIR_COLUMNS + terms
    top = qtl.read("cis_qtl_top_assoc.txt.gz").set_index("phenotype_id")
    assert list(top)[-12:] == [*terms, "tests_emt", "pval_emt", "pval_adj_bh"]
    smallest = qtl.pairs().groupby("phenotype_id")["pval_gi"].min()
    np.testing.assert_allclose(top["pval_gi"], smallest[top.index], rtol=1e-5)


def test_later_modes_take_their_genes_from_cis_output(qtl, eqtl_inputs):
    earlier = qtl.with_cis_output()
    qtl("--mode", "cis_independent", *earlier)
    qtl("--mode", "cis_susie", *earlier)
    signals, sets = qtl.read("cis_independent_qtl.txt.gz"), qtl.read("SuSiE_summary.parquet")
    assert list(signals) == [*GENE_COLUMNS, "rank"]
    assert list(sets) == ["phenotype_id", "variant_id", "pip", "af", "cs_id"]
    for found, mode in [(signals, "independent"), (sets, "susie")]:
        expected = cw.tl.eqtl(**eqtl_inputs, **NEAR, mode=mode, qvalue_lambda=0).signals
        assert list(found["variant_id"]) == list(expected["variant_id"]) != []

    genes = qtl.read("cis_qtl.txt.gz")
    genes[genes["phenotype_id"] == sets["phenotype_id"][0]].to_parquet(qtl.path("one.parquet"))
    qtl("--mode", "cis_susie", "--cis_output", qtl.path("one.parquet"))
    assert qtl.read("SuSiE_summary.parquet")["phenotype_id"].nunique() == 1


def test_loci_are_fine_mapped_where_they_are_placed(qtl):
    qtl("--mode", "cis_susie", *qtl.with_cis_output())
    in_cis = qtl.read("SuSiE_summary.parquet")
    gene = read(qtl.inputs[1]).set_index("phenotype_id").loc[in_cis["phenotype_id"][0]]
    loci = {"phenotype_id": gene.name, "chr": gene["#chr"], "pos": [10**9, gene["end"]]}
    pd.DataFrame(loci).to_csv(qtl.path("loci.tsv"), sep="\t", index=False)
    qtl("--mode", "trans_susie", "--susie_loci", qtl.path("loci.tsv"))
    found = qtl.read("SuSiE_summary.parquet")
    assert set(found["locus_id"]) == {f"{gene.name}_2"}
    assert list(found["pip"]) == list(in_cis.loc[in_cis["phenotype_id"] == gene.name, "pip"])


def test_trans_sparse_dense_and_as_text(qtl):
    phenotypes = read(qtl.inputs[1]).set_index("phenotype_id").iloc[:20, 3:]
    phenotypes.to_parquet(qtl.path("plain.parquet"))
    qtl.inputs[1] = qtl.path("plain.parquet")
    qtl("--mode", "trans", "--pval_threshold", 0.01)
    qtl("--mode", "trans", "--pval_threshold", 0.01, "--output_text", "--return_r2")
    qtl("--mode", "trans", "--return_dense")
    pairs, text = qtl.read("trans_qtl_pairs.parquet"), qtl.read("trans_qtl_pairs.txt.gz")
    assert list(pairs) == ["variant_id", "phenotype_id", "pval", "b", "b_se", "af"]
    assert list(text) == ["variant_id", "phenotype_id", "pval", "b", "b_se", "r2", "af"]
    np.testing.assert_allclose(text["b"], pairs["b"], rtol=1e-5)
    dense = qtl.read("trans_qtl_pval.parquet")
    assert list(dense) == list(phenotypes.index)
    below = dense.stack().loc[lambda p: p < 0.01]
    found = pairs.set_index(["variant_id", "phenotype_id"])["pval"]
    assert len(found) == len(below) > 0
    np.testing.assert_allclose(found[below.index], below, rtol=1e-5)


def test_groups_and_phenotypes_in_parquet(qtl):
    phenotypes = read(qtl.inputs[1])
    phenotypes.to_parquet(qtl.path("p.bed.parquet"))
    qtl.inputs[1] = qtl.path("p.bed.parquet")
    groups = phenotypes["#chr"] + "_" + (phenotypes.index // 2).astype(str)
    table = pd.concat([phenotypes["phenotype_id"], groups], axis=1)
    table.to_csv(qtl.path("groups.tsv"), sep="\t", header=False, index=False)
    grouped = "--phenotype_groups", qtl.path("groups.tsv")
    earlier = qtl.with_cis_output(*grouped)
    qtl("--mode", "cis_independent", *grouped, *earlier)
    qtl("--mode", "cis_nominal", *grouped, *earlier)
    genes = qtl.read("cis_qtl.txt.gz")
    assert list(genes)[len(GENE_COLUMNS) :][:3] == ["group_id", "group_size", "qval"]
    significant = set(genes.query("qval <= 0.05")["group_id"])
    assert set(qtl.read("cis_independent_qtl.txt.gz")["group_id"]) == significant != set()
    assert set() < set(qtl.read("cis_qtl.signif_pairs.parquet")["group_id"]) <= significant


def geuvadis(reference, folder):
    data = reference / "eqtl/geuvadis"
    covariates = "--covariates", data / "covariates.tsv"
    return data, Runner(data / "plink2", data / "phenotypes.bed.gz", folder, *covariates)


def test_against_tensorqtls_recorded_results(reference, tmp_path):
    data, qtl = geuvadis(reference, tmp_path)
    earlier = qtl.with_cis_output("--seed", 1)
    qtl("--mode", "cis_independent", "--seed", 1, "--permutations", 1000, *earlier)
    qtl("--mode", "cis_susie", *earlier)
    qtl("--mode", "trans", "--pval_threshold", 1e-3, "--return_r2")

    def both(name, recorded):
        found, expected = qtl.read(name), read(data / f"expected/tensorqtl.{recorded}.tsv")
        assert list(found) == list(expected)
        return found, expected

    found, expected = both("cis_qtl.txt.gz", "permutation")
    for name in ("num_var", "pval_beta", "qval", "pval_nominal_threshold"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-3)
    found, expected = both("cis_independent_qtl.txt.gz", "independent")
    assert found[["phenotype_id", "rank"]].equals(expected[["phenotype_id", "rank"]])
    np.testing.assert_allclose(*(np.log(t["pval_nominal"]) for t in (found, expected)), rtol=1e-3)
    sets = [
        set(t["phenotype_id"] + t["cs_id"].astype(str))
        for t in both("SuSiE_summary.parquet", "susie")
    ]
    assert sets[0] == sets[1]
    pairs = [
        set(t["variant_id"] + t["phenotype_id"]) for t in both("trans_qtl_pairs.parquet", "trans")
    ]
    assert pairs[0] == pairs[1]


LIVE = {
    "cis": ["--seed", 3],
    "cis_nominal": ["--maf_threshold", 0.1, "--cis_output"],
    "cis_nominal interaction": ["--interaction"],
    "cis_independent": ["--seed", 3, "--cis_output"],
    "cis_susie": ["--cis_output"],
    "trans": ["--pval_threshold", 1e-3, "--return_r2", "--maf_threshold", 0.1],
    "trans dense": ["--return_dense", "--maf_threshold", 0.1],
}


@pytest.mark.skipif(not importlib.util.find_spec("tensorqtl"), reason="tensorqtl is not installed")
@pytest.mark.parametrize("case", LIVE)
def test_live_against_tensorqtl(reference, tmp_path, case):
    data, qtl = geuvadis(reference, tmp_path)
    qtl.shared += ("--window", 100_000, "--permutations", 1000)
    more = ["--mode", case.split()[0], *LIVE[case]]
    if more[-1] == "--interaction":
        more.append(data / "interaction.tsv")
    if more[-1] == "--cis_output":
        qtl("--seed", 3, "--qvalue_lambda", 0, prefix="earlier")
        more.append(qtl.path("cis_qtl.txt.gz", "earlier"))
    qtl(*more)
    succeed(sys.executable, "-m", "tensorqtl", *qtl.words("peer", *more))

    files = [path for path in tmp_path.glob("peer.*") if path.suffix in (".gz", ".parquet")]
    assert files
    for path in files:
        assert_agrees(qtl.read(path.name.removeprefix("peer.")), read(path))


def _shared_members(ours, theirs):
    """Where a set ends among variants of equal PIP, rounding decides which of them it takes."""
    keys = ["phenotype_id", "cs_id", "variant_id"]
    ours, theirs = ours.set_index(keys), theirs.set_index(keys)
    shared = ours.index.intersection(theirs.index)
    own, peers = (table.drop(shared).sort_index() for table in (ours, theirs))
    assert list(own.index.droplevel("variant_id")) == list(peers.index.droplevel("variant_id"))
    np.testing.assert_allclose(own["pip"], peers["pip"], rtol=1e-3)
    return ours.loc[shared].reset_index(), theirs.loc[shared].reset_index()


def assert_agrees(ours, theirs):
    """tensorQTL computes in float32, and has q-values only where R is installed."""
    only_with_r = {"qval", "pval_nominal_threshold"} & set(ours) - set(theirs)
    assert [name for name in ours if name not in only_with_r] == list(theirs)
    assert list(ours[list(theirs)].dtypes) == list(theirs.dtypes)
    compared = set(theirs)
    if "cs_id" in theirs:
        # tensorQTL judges the purity of a larger set by a random hundred of its variants.
        ours, theirs = (
            table[table.groupby(["phenotype_id", "cs_id"])["pip"].transform("size") <= 100]
            for table in (ours, theirs)
        )
        ours, theirs = _shared_members(ours, theirs)
    if {"num_var", "tests_emt"} & compared:
        # Of variants in perfect LD, rounding decides which one leads.
        compared -= {"variant_id", "start_distance", "end_distance", "tests_emt"}
    elif "phenotype_id" in theirs:
        ours, theirs = (t.sort_values(["phenotype_id", "variant_id"]) for t in (ours, theirs))
    if "rank" in theirs:
        # tensorQTL also permutes the rounding noise of the variants that it conditions on.
        compared -= {
            "num_var",
            "beta_shape1",
            "beta_shape2",
            "true_df",
            "pval_true_df",
            "pval_beta",
        }
        np.testing.assert_allclose(np.log(ours["pval_beta"]), np.log(theirs["pval_beta"]), 0.02)

    assert len(ours) == len(theirs) > 0
    for name in compared:
        if theirs[name].dtype.kind == "f":
            tolerance = 0.02 if name in ("pip", "pval_emt", "pval_adj_bh") else 2e-3
            np.testing.assert_allclose(
                ours[name], theirs[name], tolerance, tolerance / 10, err_msg=name
            )
        else:
            assert list(ours[name]) == list(theirs[name]), name
