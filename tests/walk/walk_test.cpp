#include "cellwarp/walk.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "core/machine.hpp"
#include "planted_study.hpp"
#include "walk/cell_graph.hpp"
#include "walk/permutations.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using ::testing::UnorderedElementsAre;

const Context& cpu() {
  static const Context context({.device = "cpu"});
  return context;
}

bool same_bits(const Matrix<float>& a, const Matrix<float>& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

NodeId node_named(const WalkResult& result, const std::string& name) {
  return static_cast<NodeId>(std::ranges::find(result.nodes.names, name) -
                             result.nodes.names.begin());
}

std::vector<std::string> left_out(const WalkResult& result, const std::string& kind) {
  std::vector<std::string> names;
  for (const LeftOut& entry : result.left_out) {
    if (entry.kind == kind) {
      names.push_back(entry.name);
    }
  }
  return names;
}

/// Two cells and three peaks. Gene a is on the minus strand: its promoter ends where peak 2 starts,
/// and covers the last base of peak 1; its body covers peak 0. Gene b's promoter is peak 2.
struct TinyStudy {
  TinyStudy() {
    for (const auto& row : {std::array{1.0F, 2.0F, 1.0F}, std::array{2.0F, 1.0F, 5.0F}}) {
      for (std::int32_t peak = 0; peak < 3; ++peak) {
        counts.push(peak, row[peak]);
      }
      counts.end_row();
    }
    data.counts = &source.emplace(counts.view(), Axis::cells);
    data.peaks = {{"chr1", 1000, 1100}, {"chr1", 4700, 4801}, {"chr1", 7000, 7100}};
    data.genes = {{"a", "", {"1", 900, 5000}, true}, {"b", "B", {"1", 9000, 9500}}};
    data.label_sets = {{.name = "set", .markers = {{"a", "A", 2}, {"B", "B", 1}}}};
  }

  /// The edges of the first cell, whose counts add up to 4.
  std::vector<float> edges(const WalkOptions& options = {}) const {
    const WalkResult result = walk(cpu(), data, options);
    return {result.label_edges.row(0).begin(), result.label_edges.row(0).end()};
  }

  SparseMatrix counts{.cols = 3};
  std::optional<MemoryCounts> source;
  WalkData data;
};

TEST(LabelEdges, FollowPromotersBodiesAndFoldChanges) {
  TinyStudy study;
  EXPECT_THAT(study.edges(), ElementsAre(1, 0.25));
  EXPECT_THAT(study.edges({.use_gene_bodies = true}), ElementsAre(1.5, 0.25));
  EXPECT_THAT(study.edges({.use_fold_changes = false}), ElementsAre(0.5, 0.25));
  study.data.label_sets[0].markers.push_back({"a", "A", 7});
  study.data.label_sets[0].markers.push_back({"a", "B", -1});
  EXPECT_THAT(study.edges(), ElementsAre(2, 0));
}

TEST(LabelEdges, FiltersScaleGenesOrPeaks) {
  TinyStudy study;
  study.data.filters = {{.intervals = {{"chr1", 1000, 1001}}, .strength = 0.5}};
  EXPECT_THAT(study.edges(), ElementsAre(1, 0.125));
  study.data.filters[0].excludes_hits = true;
  EXPECT_THAT(study.edges(), ElementsAre(0.5, 0.25));
  study.data.filters[0].by_peak = true;
  EXPECT_THAT(study.edges({.use_gene_bodies = true}), ElementsAre(1.25, 0.25));
}

TEST(LabelEdges, ComeFromAGeneMatrixByCell) {
  TinyStudy study;
  study.data.gene_matrix = {study.data.counts, {.names = {"B", "x", "a"}}, false, {1, 0}};
  EXPECT_THAT(study.edges(), ElementsAre(1.25, 0.25));

  // Of two cells, the higher has a scaled value of 1 / sqrt(2).
  study.data.gene_matrix->is_expression = true;
  study.data.gene_matrix->genes.names = {"x", "B", "a"};
  study.data.label_sets[0].markers.push_back({"B", "A", 0.4});
  EXPECT_THAT(study.edges({.graph = CellGraphKind::jaccard}),
              ElementsAre(::testing::FloatNear(std::sqrt(0.5F), 1e-6F), 0));
}

TEST(Walk, RecoversPlantedTypesOnEveryGraph) {
  const PlantedStudy study({.markers_per_type = 30, .peaks_per_node = 30});
  for (const CellGraphKind graph :
       {CellGraphKind::jaccard, CellGraphKind::factored, CellGraphKind::cosine,
        CellGraphKind::distance, CellGraphKind::knn, CellGraphKind::snn}) {
    EXPECT_GT(study.cell_accuracy(walk(cpu(), study.data, {.graph = graph})), 0.95)
        << static_cast<int>(graph);
  }
}

TEST(Walk, LabelsExpressionAloneAndUnpairedMultiomeCells) {
  PlantedStudy study({.markers_per_type = 30, .peaks_per_node = 30});
  WalkData rna = {.gene_matrix = study.as_gene_matrix(true), .label_sets = study.data.label_sets};
  const WalkResult by_rna = walk(cpu(), rna);
  EXPECT_EQ(by_rna.graph, CellGraphKind::snn);
  EXPECT_GT(study.cell_accuracy(by_rna), 0.95);

  // The first 100 cells have only peaks, and so no label edges; the last 100 have only expression.
  const MemoryCounts first_200(study.counts.view().row_range(0, 200), Axis::cells);
  study.data.counts = &first_200;
  study.data.gene_matrix = rna.gene_matrix;
  for (Index cell = 0; cell < 300; ++cell) {
    study.data.gene_matrix->cells.push_back(cell < 100 ? -1 : cell);
  }
  const WalkResult multiome = walk(cpu(), study.data);
  EXPECT_EQ(multiome.graph, CellGraphKind::multiome);
  EXPECT_THAT(multiome.label_edges.row(0), ::testing::Each(0));
  EXPECT_GT(study.cell_accuracy(multiome), 0.9);
}

TEST(Walk, GivesTheSameBitsForAnyThreadCount) {
  const PlantedStudy study(
      {.cells = band_width + 300, .markers_per_type = 6, .peaks_per_node = 3, .broad_peaks = 30});
  for (const CellGraphKind graph :
       {CellGraphKind::jaccard, CellGraphKind::factored, CellGraphKind::knn}) {
    const WalkResult one =
        walk(Context({.device = "cpu", .threads = 1}), study.data, {.graph = graph});
    const WalkResult three =
        walk(Context({.device = "cpu", .threads = 3}), study.data, {.graph = graph});
    EXPECT_TRUE(same_bits(one.cells.scores, three.cells.scores));
    EXPECT_TRUE(same_bits(one.regions.scores, three.regions.scores));
  }
}

TEST(Walk, TheFactoredGraphGivesTheSameBitsWhenItsBlocksDoNotFit) {
  const PlantedStudy study({.cells = band_width + 300, .broad_peaks = 30});
  const auto degrees = [&](Index reserved_bytes) {
    const walking::OpenPeaks open_peaks(cpu(), *study.data.counts, reserved_bytes);
    EXPECT_EQ(open_peaks.is_resident(), reserved_bytes == 0);
    return walking::make_factored_graph(cpu(), open_peaks, 1, reserved_bytes)->degrees();
  };
  EXPECT_EQ(degrees(0), degrees(cpu().memory_budget()));
}

TEST(Walk, RefusesAnExactGraphBeyondTheBudget) {
  const PlantedStudy study(
      {.cells = 20'000, .markers_per_type = 2, .peaks_per_node = 0, .broad_peaks = 4});
  const Context small(
      {.device = "cpu", .memory_bytes = resident_memory_bytes() + (Index{100} << 20)});
  EXPECT_THAT([&] { walk(small, study.data); },
              ThrowsMessage<InputError>(HasSubstr("--graph factored")));
}

TEST(Walk, LeavesACellWithoutCountsUnlabelledAndTheOthersAsTheyWere) {
  PlantedStudy study;
  const WalkResult before = walk(cpu(), study.data);
  study.counts.end_row();
  study.use_counts();
  const WalkResult after = walk(cpu(), study.data);
  EXPECT_EQ(after.cells.label.back(), no_label);
  EXPECT_TRUE(std::isnan(after.cells.scores(300, 0)));
  for (Index i = 0; i < before.cells.scores.size(); ++i) {
    ASSERT_NEAR(after.cells.scores.values()[i], before.cells.scores.values()[i], 1e-5);
  }
}

TEST(Walk, CopesWithTwoCellsThatAreEqualOrShareNothing) {
  for (const std::int32_t second_peak : {1, 2}) {
    TinyStudy study;
    study.data.label_sets[0].markers.push_back({"a", "B", 0.5});
    study.data.regions = {{"only", "a", {"chr1", 4800, 4801}}};
    study.data.label_sets[0].tree = parse_newick("(A,B);");
    const MemoryCounts counts(SparseMatrix{3, {0, 1, 2}, {1, second_peak}, {1, 1}}, Axis::cells);
    study.data.counts = &counts;
    for (const CellGraphKind graph :
         {CellGraphKind::jaccard, CellGraphKind::factored, CellGraphKind::knn}) {
      const WalkResult result = walk(cpu(), study.data, {.graph = graph});
      EXPECT_THAT(result.cells.scores.values(), ::testing::Each(::testing::Le(1.001F)));
      EXPECT_EQ(result.regions.labels[0].label, broad_label);
      EXPECT_EQ(result.regions.labels[0].tree_top, no_label);
    }
  }
}

TEST(Walk, CountsAndNamesWhatItCannotUse) {
  PlantedStudy study;
  LabelSet& set = study.data.label_sets[0];
  set.tree = parse_newick("((type4,Type5),(type6,ghost)100,silent)100;");
  set.markers.push_back({"unknown", "type4"});
  set.markers.push_back({"g0", "silent", -1});
  study.data.regions.push_back({"desert", "e0", {"chr1", 0, 1}});
  const WalkResult result = walk(cpu(), study.data);
  EXPECT_THAT(left_out(result, "markers_without_gene"), ElementsAre("unknown"));
  EXPECT_THAT(left_out(result, "labels_without_edges"), ElementsAre("silent"));
  EXPECT_THAT(left_out(result, "labels_not_in_tree"), ElementsAre("type7"));
  EXPECT_THAT(left_out(result, "leaves_without_label"), ElementsAre("ghost", "silent"));
  EXPECT_THAT(left_out(result, "regions_on_no_peak"), ElementsAre("desert"));
  EXPECT_THAT(result.nodes.names,
              UnorderedElementsAre("type4", "type5", "type6", "type7", "type4..type5",
                                   "type6..type6", "type4..type6"));
  EXPECT_EQ(result.regions.labels.back().label, no_label);
}

TEST(Walk, WidensRegionsAndJoinsTheCellsOfTheirPeaks) {
  PlantedStudy study;
  study.data.regions = {{"between", "", {"chr1", 15'000, 15'001}}};
  EXPECT_EQ(walk(cpu(), study.data).regions.labels[0].peaks, 0);
  const RegionLabel padded = walk(cpu(), study.data, {.region_padding = 5000}).regions.labels[0];
  Index open_cells = 0;
  for (Index cell = 0; cell < study.counts.rows(); ++cell) {
    open_cells += study.counts.view().row_indices(cell).front() < 2 ? 1 : 0;
  }
  EXPECT_EQ(padded.peaks, 2);
  EXPECT_EQ(padded.open_cells, open_cells);
  study.data.enclosing = {{"chr1", 12'000, 31'000}};
  EXPECT_EQ(walk(cpu(), study.data).regions.labels[0].peaks, 2);
}

TEST(Walk, CallsAGeneDivergentOnlyForUnrelatedLabels) {
  PlantedStudy study({.cells = 1000, .markers_per_type = 30});
  // After the markers come peaks of type2, type3, type4 and so on; type4 lies under type2.
  const auto peak = [&](Index i, const std::string& gene) {
    Region region = study.data.regions[study.marker_peaks + i];
    region.gene = gene;
    return region;
  };
  study.data.regions = {peak(0, "nested"), peak(2, "nested"), peak(1, "apart"), peak(2, "apart")};
  const WalkResult result = walk(cpu(), study.data, {.ineligible = {"type2", "type3"}});
  ASSERT_EQ(result.genes.size(), 2);
  EXPECT_THAT(result.genes[0].labels,
              ElementsAre(node_named(result, "type4"), node_named(result, "type2")));
  EXPECT_FALSE(result.genes[0].divergent);
  EXPECT_TRUE(result.genes[1].divergent);
  for (const RegionLabel& label : result.regions.labels) {
    EXPECT_LT(label.tree_top, result.nodes.leaves);
  }
}

TEST(Walk, InfersATreeThatJoinsSiblingTypes) {
  PlantedStudy study({.cells = 600, .markers_per_type = 30, .peaks_per_node = 60});
  LabelSet& set = study.data.label_sets[0];
  set.tree.reset();
  // Siblings share the markers of their parent, as real types do.
  for (Index peak = study.marker_peaks; peak < study.marker_peaks + 120; ++peak) {
    const Index parent = 2 + (peak - study.marker_peaks) % 6;
    for (Index child = 2 * parent; parent < 4 && child < 2 * parent + 2; ++child) {
      set.markers.push_back({"g" + std::to_string(peak), "type" + std::to_string(child)});
    }
  }
  const WalkResult result = walk(cpu(), study.data, {.infer_tree = true});
  ASSERT_EQ(result.nodes.size(), 7);
  EXPECT_EQ(result.nodes.parents[0], result.nodes.parents[1]);
  EXPECT_EQ(result.nodes.parents[2], result.nodes.parents[3]);
  EXPECT_EQ(result.inferred_tree.value().size(), 7);
}

TEST(Walk, TuningTakesTheBestPointAndAFilterThatRemovesWrongMarkers) {
  PlantedStudy study({.cells = 1100});
  LabelSet& set = study.data.label_sets[0];
  set.weight.tune = true;
  for (Index peak = 108; peak < 308; ++peak) {
    set.markers.push_back({"g" + std::to_string(peak), "type" + std::to_string(4 + peak % 4)});
  }
  study.data.filters = {{.intervals = {{"chr1", 0, 10'000 * (study.marker_peaks + 1) - 5000}},
                         .strength = std::nullopt}};
  const WalkResult result = walk(cpu(), study.data, {.weight_grid = {1, 100, 1e4}});
  const TuningPoint best = std::ranges::max(result.tuning, {}, &TuningPoint::homogeneity);
  EXPECT_EQ(result.label_weights, best.label_weights);
  EXPECT_THAT(result.filter_strengths, ElementsAre(1));
  EXPECT_THAT(cpu().log().notices, ::testing::Contains(HasSubstr("edge of the grid")));
}

TEST(Walk, MapsOneTreeOntoAnotherThroughCellsThatOnlyOneLabels) {
  PlantedStudy study({.cells = 400, .markers_per_type = 30, .peaks_per_node = 30});
  study.data.label_sets.push_back(study.data.label_sets[0]);
  study.data.label_sets[1].name = "other";
  for (Index cell = 0; cell < 400; ++cell) {
    study.data.label_sets[0].cells.push_back(cell % 2 == 0);
    study.data.label_sets[1].cells.push_back(cell % 2 == 1);
  }
  const WalkResult result =
      walk(cpu(), study.data, {.graph = CellGraphKind::snn, .permutations = 20});
  EXPECT_EQ(result.nodes.names[4], "other:type4");
  EXPECT_THAT(result.label_edges.row(0).last(4), ::testing::Each(0));
  for (NodeId leaf = 0; leaf < 4; ++leaf) {
    const auto z = result.label_z.row(leaf).subspan(4, 4);
    EXPECT_EQ(std::ranges::max_element(z) - z.begin(), leaf);
    EXPECT_GT(z[leaf], 3);
  }
}

TEST(Walk, ScoresARegionSetHighestAtItsOwnType) {
  PlantedStudy study({.cells = 400, .markers_per_type = 30, .peaks_per_node = 30});
  IntervalSet& set = study.data.region_sets.emplace_back();
  for (Index peak = study.marker_peaks; peak < std::ssize(study.peak_nodes); ++peak) {
    if (study.peak_nodes[peak] == "type6") {
      set.intervals.push_back(study.data.peaks[peak]);
    }
  }
  const RegionSetScores scores =
      walk(cpu(), study.data,
           {.weight_grid = {0.01, 1e4}, .region_set_weight = {.tune = true}, .permutations = 20})
          .region_sets;
  for (const Matrix<double>* values : {&scores.influence, &scores.z}) {
    const auto leaves = values->row(0).first(4);
    EXPECT_EQ(std::ranges::max_element(leaves) - leaves.begin(), 2);
  }
}

TEST(Walk, RedrawnRegionsShowEachSetsOwnType) {
  PlantedStudy study({.cells = 400, .markers_per_type = 30, .peaks_per_node = 30});
  for (const std::string type : {"type4", "type5", "type6", "type7"}) {
    IntervalSet& set = study.data.region_sets.emplace_back();
    for (Index peak = study.marker_peaks; peak < std::ssize(study.peak_nodes); ++peak) {
      if (study.peak_nodes[peak] == type) {
        set.intervals.push_back(study.data.peaks[peak]);
      }
    }
  }
  const Matrix<double> z =
      walk(cpu(), study.data, {.permutations = 20, .permute_regions = true}).region_sets.z;
  for (Index set = 0; set < 4; ++set) {
    for (Index leaf = 0; leaf < 4; ++leaf) {
      EXPECT_EQ(z(set, leaf) > 3, set == leaf) << set << ", " << leaf;
    }
  }
}

TEST(RedrawnSets, KeepTheirSizesAndFavourSharedRegions) {
  const Interval shared = {"1", 0, 1};
  const std::vector<IntervalSet> sets = {{"a", {shared, shared}}, {"b", {shared, {"1", 5, 6}}}};
  const walking::SetPermutation permutation(sets);
  constexpr Index rounds = 1000;
  double share = 0;
  for (Index round = 0; round < rounds; ++round) {
    const std::vector<IntervalSet> redrawn = permutation.redraw(1, Random(round));
    ASSERT_EQ(redrawn[0].intervals.size(), 1);
    ASSERT_EQ(redrawn[1].intervals.at(0).start + redrawn[1].intervals.at(1).start, 5);
    share += redrawn[0].intervals[0].start == 0 ? 1.0 / rounds : 0;
  }
  EXPECT_NEAR(share, 2.0 / 3, 0.05);
}

TEST(RedrawnEdges, KeepEachBinsSizeWithinGroupsAndLeaveFixedCellsAlone) {
  Matrix<float> edges(90, 2);
  std::vector<std::int32_t> groups;
  Random random(1);
  std::ranges::generate(edges.values(),
                        [&] { return std::max(0.0, 1.5 * random.uniform() - 0.3); });
  for (std::int32_t cell = 0; cell < 90; ++cell) {
    groups.push_back(cell % 3 - 1);
  }
  const LabelNodes nodes = {.sets = {0, 0}};
  const std::vector<LabelSet> sets(1);
  const WalkOptions options = {.permutation_groups = groups};
  const Matrix<float> redrawn =
      walking::EdgePermutation{edges, nodes, sets, options}.redraw(2, Random(2));
  const auto census = [&](const Matrix<float>& values) {
    std::map<std::tuple<Index, Index, double>, int> counts;
    for (Index i = 0; i < values.size(); ++i) {
      ++counts[{groups[i / 2], i % 2, std::ceil(10 * std::min(1.0F, values.values()[i]))}];
    }
    return counts;
  };
  EXPECT_EQ(census(redrawn), census(edges));
  EXPECT_NE(redrawn, edges);
  EXPECT_TRUE(std::ranges::equal(redrawn.row(3), edges.row(3)));
}

}  // namespace
}  // namespace cellwarp::test
