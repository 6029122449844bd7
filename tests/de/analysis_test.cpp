#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/hold_counts.hpp"
#include "core/machine.hpp"
#include "core/random.hpp"
#include "planted_study.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

using test::PlantedStudy;
using ::testing::Contains;
using ::testing::HasSubstr;

constexpr const char* nested = "~ marker + depth + (1|individual/sample)";
constexpr DeModel both_models[] = {DeModel::hurdle, DeModel::negative_binomial};

Context one_thread() {
  return Context({.device = "cpu", .threads = 1});
}

std::vector<double> headline(const DeFit& fit) {
  std::vector<double> numbers;
  for (const DeGene& gene : fit.genes) {
    numbers.insert(numbers.end(), {gene.log2fc, gene.ci_low, gene.log_p, gene.peer_log_p});
  }
  return numbers;
}

void expect_close(const DeFit& found, const DeFit& expected, double tolerance = 2e-3) {
  EXPECT_THAT(headline(found),
              ::testing::Pointwise(::testing::DoubleNear(tolerance), headline(expected)));
}

class DeOnDevices : public test::DeviceTest {};

TEST_P(DeOnDevices, AgreesWithTheDefaultCpu) {
  const PlantedStudy study({.individuals = 5, .cells_each = 30, .genes = 3, .slope_sd = 0.3});
  for (const DeModel model : both_models) {
    for (const char* formula :
         {"~ marker + depth + (1|sample)", "~ marker + score + (1 + score|sample)"}) {
      const DeOptions options{.formula = formula, .test = "marker", .model = model};
      expect_close(study.fit(context(), options)[0], study.fit(one_thread(), options)[0]);
    }
  }
}

INSTANTIATE_ON_ALL_DEVICES(DeOnDevices);

TEST(De, GivesTheSameBitsForAnyThreadsMemoryAndOrientation) {
  const PlantedStudy study({.genes = 300});
  const SparseMatrix by_gene = transpose(Workers(1), study.counts);
  for (const DeModel model : both_models) {
    const DeOptions options{
        .formula = nested, .test = "marker", .model = model, .library_size = "n_counts"};
    const std::vector<double> expected = headline(study.fit(one_thread(), options)[0]);
    const Context tight(
        {.device = "cpu", .threads = 2, .memory_bytes = resident_memory_bytes() + (4 << 20)});
    EXPECT_EQ(headline(differential_expression(tight, MemoryCounts(by_gene.view(), Axis::features),
                                               {}, study.table(), options)[0]),
              expected);
    EXPECT_EQ(headline(study.fit(Context({.device = "cpu", .threads = 3}), options)[0]), expected);
  }
}

TEST(De, DoesNotDependOnHowTheDesignIsWritten) {
  const PlantedStudy study({});
  for (const DeModel model : both_models) {
    const auto fit = [&](const std::string& fixed, const std::string& test) {
      return study.fit(
          one_thread(),
          {.formula = fixed + " + (1|individual/sample)", .test = test, .model = model})[0];
    };
    const DeFit plain = fit("~ group + score", "group");
    expect_close(fit("~ 0 + group + score", "grouptreated - groupcontrol"), plain);
    expect_close(fit("~ I(1e9 + score / 100) + group", "grouptreated"), plain);
  }
}

TEST(De, TestsAllColumnsOfATerm) {
  const PlantedStudy study({.samples_each = 3});
  const auto fit = [&](const std::string& level) {
    return study
        .fit(one_thread(), {.formula = "~ region + (1|individual/sample)",
                            .test = "region",
                            .references = {{"region", level}}})[0]
        .genes[0];
  };
  const DeGene gene = fit("r0");
  EXPECT_EQ(gene.expression.df + gene.detection.df, 4);
  EXPECT_TRUE(std::isnan(gene.log2fc));
  EXPECT_NEAR(gene.detection.denominator_df, 14, 2);
  EXPECT_NEAR(fit("r2").log_p, gene.log_p, 0.01);
}

TEST(De, FitsEachGroupAsIfItWereAlone) {
  PlantedStudy study({});
  const std::vector<DeFit> groups =
      study.fit(one_thread(), {.formula = nested, .test = "marker", .by = "type"});
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[1].group, "T/NK");

  const Factor types = study.column("type").factor();
  std::vector<double> depths = study.column("depth").numbers();
  for (std::size_t cell = 0; cell < depths.size(); ++cell) {
    depths[cell] = types.codes[cell] == 1 ? depths[cell] : not_estimated;
  }
  study.columns.emplace_back("gappy", depths);
  const Context context = one_thread();
  const DeFit alone = study.fit(
      context, {.formula = "~ marker + gappy + (1|individual/sample)", .test = "marker"})[0];
  EXPECT_EQ(headline(alone), headline(groups[1]));
  EXPECT_EQ(context.log().dropped.at("cells_missing_covariates"), groups[0].design.cells);
}

TEST(De, LeavesOutAGroupWithoutReplicates) {
  PlantedStudy study({});
  const Factor sample = study.column("sample").factor();
  Factor kinds{{"common", "rare"}, {}};
  for (const std::int32_t code : sample.codes) {
    kinds.codes.push_back(code == 0 ? 1 : 0);
  }
  study.columns.emplace_back("kind", kinds);
  const Context context = one_thread();
  EXPECT_EQ(study.fit(context, {.formula = nested, .test = "marker", .by = "kind"}).size(), 1);
  EXPECT_THAT(context.log().notices, Contains(HasSubstr("left out a group: in 'rare'")));
}

TEST(De, LeavesOutAGroupInWhichACoefficientWouldMeanSomethingElse) {
  PlantedStudy study({.samples_each = 3});
  const Factor regions = study.column("region").factor();
  Factor types = study.column("type").factor();
  for (auto [type, region] : std::views::zip(types.codes, regions.codes)) {
    type = regions.levels[region] == "r0" ? 0 : type;
  }
  study.columns.emplace_back("kind", types);
  const Context context = one_thread();
  const auto groups_fitted = [&](const std::string& test) {
    return study.fit(context, {.formula = "~ region + (1|sample)", .test = test, .by = "kind"})
        .size();
  };
  EXPECT_EQ(groups_fitted("regionr2 - regionr1"), 2);
  EXPECT_EQ(groups_fitted("regionr2"), 1);
  EXPECT_THAT(context.log().notices, Contains(HasSubstr("no cell has 'r0', the reference level")));
}

TEST(De, HoldsToListedSamplesAndEqualCells) {
  const PlantedStudy study({.size_spread = 0.2});
  const std::vector<std::string> listed = {"s0", "s1", "s2", "s3",    "s4",
                                           "s5", "s6", "s7", "absent"};
  DeOptions options{.formula = nested, .test = "marker", .samples = listed, .cells_per_sample = 30};
  const DeFit fit = study.fit(one_thread(), options)[0];
  EXPECT_EQ(fit.design.sample_cells, std::vector<Index>(8, 30));
  options.seed = 2;
  EXPECT_NE(headline(study.fit(one_thread(), options)[0]), headline(fit));
  options.cells_per_sample = 1000;
  EXPECT_THROW(study.fit(one_thread(), options), InputError);
}

TEST(De, FlagsReversalsAndOnlyThose) {
  const PlantedStudy study(
      {.individuals = 16, .genes = 60, .affected = 15, .within_slope = 0.8, .between_slope = -0.8});
  for (const DeModel model : both_models) {
    const DeFit fit = study.fit(one_thread(), {.formula = "~ marker + depth + (1|sample)",
                                               .test = "marker",
                                               .model = model,
                                               .split = true})[0];
    const auto first_null = fit.split.begin() + 15;
    EXPECT_GE(std::count_if(fit.split.begin(), first_null,
                            [](const SplitResult& split) {
                              return split.reversal && split.log2fc_within > 0;
                            }),
              14);
    EXPECT_LE(std::count_if(first_null, fit.split.end(), std::mem_fn(&SplitResult::reversal)), 3);
  }
  EXPECT_THAT(
      [&] {
        study.fit(one_thread(),
                  {.formula = "~ region + (1|sample)", .test = "region", .split = true});
      },
      ::testing::ThrowsMessage<InputError>(HasSubstr("nothing to compare")));
}

/// Genes that are never, always, twice, only in controls, and once in each sample detected.
PlantedStudy hard_cases() {
  PlantedStudy study({.individuals = 10, .samples_each = 1, .genes = 5});
  const Factor group = study.column("group").factor();
  const Factor sample = study.column("sample").factor();
  std::vector<bool> is_seen(sample.levels.size());
  Random random(3);
  study.counts = {.cols = 5};
  for (std::size_t cell = 0; cell < group.codes.size(); ++cell) {
    const bool is_detected[] = {false, true, cell < 2,
                                group.codes[cell] == 0 && random.below(2) == 0,
                                !is_seen[sample.codes[cell]]};
    is_seen[sample.codes[cell]] = true;
    for (std::int32_t gene = 0; gene < 5; ++gene) {
      if (is_detected[gene]) {
        study.counts.push(gene, static_cast<float>(1 + random.below(4)));
      }
    }
    study.counts.end_row();
  }
  return study;
}

TEST(De, TestsTheLevelOfAGeneThatOneOutlyingCellLacks) {
  PlantedStudy study({.genes = 1});
  // A line parts such a cell from all others, so the logistic part runs away.
  const std::vector<double> depths = study.column("depth").numbers();
  const Index shallowest = std::ranges::min_element(depths) - depths.begin();
  Random random(3);
  study.counts = {.cols = 1};
  for (Index cell = 0; cell < std::ssize(depths); ++cell) {
    if (cell != shallowest) {
      study.counts.push(0, static_cast<float>(5 + random.below(20)));
    }
    study.counts.end_row();
  }
  const DeGene gene = study.fit(one_thread(), {.formula = nested, .test = "marker"})[0].genes[0];
  EXPECT_EQ(to_string(gene.status), "all_detected");
  EXPECT_EQ(gene.log_p, gene.expression.log_p);
  EXPECT_NEAR(gene.log2fc, gene.expression.coefficients[1], 0.01);
}

TEST(De, GivesHardCasesAnAnswerOrAReason) {
  using enum DeStatus;
  const PlantedStudy study = hard_cases();
  for (const DeModel model : both_models) {
    DeOptions options{.formula = "~ group + depth + (1|sample)", .test = "group", .model = model};
    const std::vector<DeGene> genes = study.fit(one_thread(), options)[0].genes;
    const bool is_hurdle = model == DeModel::hurdle;
    const DeStatus expected[] = {not_detected, is_hurdle ? all_detected : ok, too_few_cells,
                                 separation, is_hurdle ? detection_only : ok};
    for (std::size_t gene = 0; gene < genes.size(); ++gene) {
      EXPECT_EQ(to_string(genes[gene].status), to_string(expected[gene])) << gene;
      EXPECT_EQ(std::isfinite(genes[gene].log_p), has_p_value(expected[gene])) << gene;
    }
    EXPECT_LT(genes[3].log_p, std::log(1e-3));
    EXPECT_LT(genes[3].log2fc, -2);

    options.prior = true;
    const DeGene shrunk = study.fit(one_thread(), options)[0].genes[3];
    EXPECT_GT((is_hurdle ? shrunk.detection : shrunk.expression).coefficients[1], -8);
    EXPECT_LT(shrunk.log_p, std::log(1e-3));
  }
}

}  // namespace
}  // namespace cellwarp
