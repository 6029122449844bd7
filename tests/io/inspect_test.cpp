#include <cmath>
#include <nlohmann/json.hpp>

#include "cellwarp/dataset.hpp"
#include "support/command_line.hpp"
#include "support/counts.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using Json = nlohmann::json;

Json inspect(const std::string& path, const std::string& element = "") {
  std::vector<std::string> arguments = {"inspect", path, "--json", "--threads", "1"};
  if (!element.empty()) {
    arguments.insert(arguments.end(), {"--element", element});
  }
  const Outcome outcome = run_cellwarp(arguments);
  EXPECT_TRUE(succeeded(outcome));
  return outcome.status == 0 ? Json::parse(outcome.out) : Json::object();
}

TEST(Inspect, TellsFormatsByContent) {
  const TemporaryFolder folder;
  const auto facts = [&](const std::string& content) {
    return inspect(folder.write("file", content));
  };
  EXPECT_EQ(facts("((a,b),c);")["leaves"], 3);
  EXPECT_EQ(facts(">chr1 first\nACGT\nNN\n")["length_sum"], 6);
  EXPECT_EQ(facts(">M1 SRF\nA [ 9 0 ]\nC [ 0 1 ]\nG [ 0 8 ]\nT [ 1 0 ]\n")["consensus"][0], "AG");
  EXPECT_EQ(facts("chr1\t5\t9\n")["length_sum"], 4);
  EXPECT_EQ(facts("chr1\t5\t9\tpeak1\t100\n")["format"], "bed");
  EXPECT_EQ(facts("chr1\t5\t9\tAAACGAGTTACGGCTG-1\t2\n")["format"], "fragments");
  EXPECT_EQ(facts("1\ts\tgene\t1\t2\t.\t+\t.\tgene_id \"A\";\n")["format"], "gtf");
  EXPECT_EQ(facts("donor;dose\n007;0,5\nK\xf6ln;1\n")["numeric_sum"], 1.5);
  EXPECT_EQ(facts("gene,a,b\nx,1,0\ny,0,5\n")["weighted_sum"], 21);

  const Json vcf = facts(
      "##fileformat=VCFv4.2\n#"
      "CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\n1\t5\t.\tA\tC,G\t.\t.\t."
      "\tGT\t1/2\t./1\t1\n");
  EXPECT_EQ(vcf["alt_dosage_sum"], 3);
  EXPECT_EQ(vcf["n_missing"], 1);
  EXPECT_THAT(run_cellwarp({"inspect", folder.path("file")}).out,
              ::testing::ContainsRegex("n_samples +3"));
  EXPECT_TRUE(refused(run_cellwarp({"inspect", folder.path("absent")}), {"absent"}));
}

void expect_manifest_row(const Tsv& manifest, Index row) {
  const std::string& path = manifest.text(row, "path");
  SCOPED_TRACE(path + " " + manifest.text(row, "element"));
  if (path.ends_with(".xlsx")) {
    EXPECT_TRUE(refused(run_cellwarp({"inspect", reference_file("formats/" + path)}), {"Save As"}));
    return;
  }
  const Json facts = inspect(reference_file("formats/" + path), manifest.text(row, "element"));
  for (const char* key : {"format", "first_id", "last_id"}) {
    if (!manifest.text(row, key).empty()) {
      EXPECT_EQ(facts.value(key, ""), manifest.text(row, key));
    }
  }
  // The tolerance is a millionth of the sum of the absolute terms, which cancel in scaled data.
  const bool cancels =
      !manifest.text(row, "sum").empty() && std::abs(manifest.number(row, "sum")) < 1e-9;
  for (const std::string key : {"n_obs", "n_var", "nnz", "sum", "n_samples", "n_variants",
                                "alt_dosage_sum", "n_missing", "weighted_sum"}) {
    if (manifest.text(row, key).empty()) {
      continue;
    }
    const double expected = manifest.number(row, key);
    const double terms =
        cancels ? manifest.number(row, "nnz") * (key == "sum" ? 0.2 : 100) : std::abs(expected);
    EXPECT_NEAR(facts.value(key, std::nan("")), expected,
                expected == std::floor(expected) ? 0 : 1e-6 * terms)
        << key;
  }
}

TEST(InspectReference, GivesTheManifestsValues) {
  SKIP_WITHOUT_REFERENCE();
  const Tsv manifest(reference_file("formats/manifest.tsv"));
  ASSERT_GT(manifest.rows(), 90);
  for (Index row = 0; row < manifest.rows(); ++row) {
    expect_manifest_row(manifest, row);
  }
}

TEST(InspectReference, EveryWritersFileGivesTheSameCountsAndDonors) {
  SKIP_WITHOUT_REFERENCE();
  const Context context({.device = "cpu", .threads = 2});
  const auto open = [&](const std::string& name) {
    return Dataset(context, reference_file("formats/" + name));
  };
  const Matrix<float> expected = to_dense(context, open("tenx/sim_multiome.h5").counts());
  for (const char* name :
       {"h5ad/sim_0.7.8_categoricals.h5ad", "h5ad/sim_0.13_pandas3.h5ad",
        "h5ad/sim_csc_lzf_int64.h5ad", "h5ad/sim_duplicate_names.h5ad",
        "h5ad/sim_lognorm_x_counts_raw.h5ad", "zarr/sim_v2.zarr", "zarr/sim_v3_sharded.zarr"}) {
    SCOPED_TRACE(name);
    const Dataset dataset = open(name);
    EXPECT_TRUE(to_dense(context, dataset.counts()) == expected);
    EXPECT_EQ(std::ranges::count(dataset.cell_column("donor").labels(), "007"), 8);
  }
  EXPECT_THAT(open("h5ad/sim_duplicate_names.h5ad").features().names[0],
              ::testing::StartsWith("ENSG"));
  EXPECT_EQ(open("h5ad/sim_scaled_x_counts_layer.h5ad").element(), "layers/counts");
  EXPECT_THAT([&] { open("h5ad/sim_lognorm_only.h5ad"); }, refuses_with("not counts"));
  EXPECT_THAT([&] { open("tenx/v2_two_genomes.h5"); }, refuses_with("--layer"));

  const Dataset nullable = open("h5ad/sim_csr_gzip_columns.h5ad");
  for (const auto& [column, missing] :
       {std::pair{"age", 12}, {"cell_type", 3}, {"smoker", 8}, {"note", 30}}) {
    EXPECT_EQ(std::ranges::count(nullable.cell_column(column).labels(), ""), missing);
  }
  for (const std::string& name : nullable.embedding_names()) {
    EXPECT_EQ(nullable.embedding<double>(name).rows(), 120);
  }
}

}  // namespace
}  // namespace cellwarp::test
