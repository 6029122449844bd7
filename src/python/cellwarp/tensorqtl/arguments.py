"""tensorQTL's command line."""

import argparse

MODES = ["cis", "cis_nominal", "cis_independent", "cis_susie", "trans", "trans_susie"]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cellwarp-tensorqtl",
        description="Map QTLs with tensorQTL's arguments, and write tensorQTL's files.",
        epilog="Example: cellwarp-tensorqtl genotypes phenotypes.bed.gz study --mode cis_nominal",
    )
    add = parser.add_argument
    add("genotype_path", help="prefix of PLINK 2 or PLINK 1 files; or a VCF, BCF or dosage table")
    add("phenotypes", help=".bed, .bed.gz or .bed.parquet; for trans, also a table without places")
    add("prefix", help="start of each result's name")
    add("-o", "--output_dir", default=".", help="folder for the results [.]")
    add("--mode", default="cis", choices=MODES, help="what to map [cis]")

    add = parser.add_argument_group("inputs").add_argument
    add("--covariates", help="table of covariates x donors")
    add("--paired_covariate", help="table of phenotypes x donors: one more covariate for each")
    add("--interaction", help="table of donors and variables, for cis_nominal")
    add("--phenotype_groups", help="table of phenotype and group, without a header")
    add("--cis_output", help="result of mode cis, which says what is significant")
    add("--susie_loci", help="table of phenotype_id, chr and pos, for trans_susie")
    add("--dosages", action="store_true", help="use dosages where the genotypes have them")

    add = parser.add_argument_group("tests").add_argument
    add("--window", type=int, default=1_000_000, help="bases that are in cis [1000000]")
    add("--maf_threshold", type=float, default=0, help="least minor allele frequency [0]")
    add(
        "--maf_threshold_interaction", type=float, default=0.05, help="the same in each half [0.05]"
    )
    add("--permutations", type=int, default=10_000, help="for each phenotype [10000]")
    add("--seed", type=int, help="draw tensorQTL's permutations for this seed, which is slower")
    add("--disable_beta_approx", action="store_true", help="take q-values from pval_perm")
    add("--fdr", type=float, default=0.05, help="largest q-value of an eGene [0.05]")
    add("--qvalue_lambda", type=float, help="Storey's lambda [chosen by a smoother]")
    add("--max_effects", type=int, default=10, help="effects in a SuSiE fit [10]")
    add("--pval_threshold", type=float, default=1e-5, help="trans pairs to keep [1e-5]")

    add = parser.add_argument_group("results").add_argument
    add("--logp", action="store_true", help="write nominal p-values as -log10")
    add("--best_only", action="store_true", help="interaction: leave out the table of all pairs")
    add("--return_dense", action="store_true", help="trans: write variants x phenotypes matrices")
    add("--return_r2", action="store_true", help="trans: add the column r2")
    add("--output_text", action="store_true", help="trans: write text and not Parquet")

    add = parser.add_argument_group("accepted, and not needed").add_argument
    add("--batch_size", type=int, help="genotypes are always streamed")
    add("--chunk_size", help="genotypes are always streamed")
    add("--warn_monomorphic", action="store_true", help="such variants are always counted")

    add = parser.add_argument_group("as in the cellwarp command").add_argument
    add("--device", help="auto, cpu or cuda[:N]")
    add("--threads", type=int)
    add("--memory", help="such as 4G")
    return parser


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = make_parser()
    arguments = parser.parse_args(argv)
    if arguments.mode in ("cis_independent", "cis_susie") and arguments.cis_output is None:
        parser.error(f"--mode {arguments.mode} needs --cis_output, the result of --mode cis")
    if arguments.mode == "trans_susie" and arguments.susie_loci is None:
        parser.error("--mode trans_susie needs --susie_loci")
    if arguments.interaction is not None and arguments.mode != "cis_nominal":
        parser.error("--interaction needs --mode cis_nominal")
    if arguments.interaction is not None and arguments.cis_output is not None:
        parser.error("the thresholds of --cis_output do not apply to --interaction; give one")
    if arguments.permutations < 1:
        parser.error("--permutations must be at least 1")
    return arguments
