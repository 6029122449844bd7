#include <gmock/gmock.h>

#include <cmath>

#include "planted_study.hpp"

namespace cellwarp {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class DesignCheck : public ::testing::Test {
 protected:
  DesignReport check(const std::string& formula, const std::string& test) const {
    return study_.fit(context_, {.formula = formula, .test = test, .force_formula = true})[0]
        .design;
  }

  /// The formula is refused, and the one that is suggested is accepted.
  void expect_cure(const std::string& formula, const std::string& test,
                   const std::string& cure) const {
    EXPECT_EQ(check(formula, test).suggested_formula, cure);
    EXPECT_THAT([&] { study_.fit(context_, {.formula = formula, .test = test}); },
                ::testing::ThrowsMessage<InputError>(HasSubstr(cure)));
    EXPECT_EQ(check(cure, test).problem, "");
  }

  void rename(const std::string& name, const std::string& new_name) {
    *std::ranges::find(study_.columns, name, &Column::name) =
        Column(new_name, study_.column(name).factor());
  }
  void remove(const std::string& name) {
    std::erase_if(study_.columns, [&](const Column& column) { return column.name() == name; });
  }

  Context context_{{.device = "cpu", .threads = 1}};
  test::PlantedStudy study_{{.individuals = 10, .genes = 1}};
};

TEST_F(DesignCheck, AcceptsTermsAtTheRightLevel) {
  const DesignReport report = check("~ marker + group + score + (1|individual/sample)", "marker");
  EXPECT_EQ(report.problem, "");
  EXPECT_THAT(report.warnings, IsEmpty());
  EXPECT_EQ(report.replicates, "sample");
  EXPECT_EQ(report.replicate_df, 17);
  EXPECT_EQ(report.columns[0].within_samples, 0);
  EXPECT_NEAR(report.columns[1].between_individuals, 1, 1e-12);
  EXPECT_GT(report.columns[2].within_samples, 0.95);

  EXPECT_EQ(check("~ group + (1|individual)", "group").replicate_df, 8);
  EXPECT_EQ(check("~ marker + (1 + marker|individual)", "marker").problem, "");
  EXPECT_EQ(check("~ score + (1|sample)", "score").replicates, "cells");
}

TEST_F(DesignCheck, RefusesTheWrongLevelAndGivesTheCure) {
  expect_cure("~ marker + (1 | individual) + score", "marker",
              "~ marker + (1|individual/sample) + score");
  expect_cure("~ marker + score", "marker", "~ marker + score + (1|individual/sample)");
  expect_cure("~ group + (1|sample)", "group", "~ group + (1|sample) + (1|individual)");
  expect_cure("~ type + (1|sample)", "type", "~ type + (1|sample) + (1|sample:type)");
  expect_cure("~ marker + (0 + score|sample)", "marker",
              "~ marker + (0 + score|sample) + (1|sample)");
}

TEST_F(DesignCheck, FindsSamplesUnderAnyName) {
  rename("sample", "tissue block");
  rename("individual", "brain");
  expect_cure("~ marker + (1|brain)", "marker", "~ marker + (1|brain/`tissue block`)");
  expect_cure("~ marker", "marker", "~ marker + (1|`tissue block`)");
  remove("tissue block");
  expect_cure("~ marker + (1|brain)", "marker", "~ marker + (1|brain) + (1|brain:marker)");
}

TEST_F(DesignCheck, TakesARoundedMeasurementForNoLabel) {
  study_ = test::PlantedStudy({.individuals = 3, .cells_each = 2000, .genes = 1});
  std::vector<double> rounded = study_.column("score").numbers();
  for (double& score : rounded) {
    score = std::round(5 * score);
  }
  study_.columns.emplace_back("rounded", rounded);
  EXPECT_EQ(check("~ rounded + (1|sample)", "rounded").problem, "");
}

TEST_F(DesignCheck, SeesSampleNamesThatRecur) {
  remove("sample");
  rename("region", "sample");
  EXPECT_THAT(check("~ marker + (1|sample)", "marker").warnings, Contains(HasSubstr("recurs")));
  expect_cure("~ marker + (1|sample)", "marker", "~ marker + (1|sample) + (1|individual:sample)");
  expect_cure("~ marker + (1|individual)", "marker", "~ marker + (1|individual/sample)");
}

TEST_F(DesignCheck, RefusesAPredictorWithoutReplicates) {
  EXPECT_THAT(check("~ group + (1|group) + (1|individual)", "group").problem,
              HasSubstr("no replicates"));
  EXPECT_THAT(check("~ marker + sample + (1|sample)", "marker").problem,
              HasSubstr("no replicates"));
}

TEST_F(DesignCheck, WarnsOfWeakDesigns) {
  EXPECT_THAT(check("~ marker + (1|sample)", "marker").warnings,
              Contains(HasSubstr("add (1|individual)")));
  EXPECT_THAT(check("~ marker + factor(individual) + (1|sample)", "marker").warnings,
              ::testing::Not(Contains(HasSubstr("add (1|individual)"))));
  EXPECT_THAT(check("~ marker + region + (1|sample) + (1|region)", "marker").warnings,
              AllOf(Contains(HasSubstr("only 2 levels")),
                    Contains(HasSubstr("both a fixed and a random"))));
}

TEST_F(DesignCheck, SeesCollinearityThatOnlySampleMeansShow) {
  const DesignReport report = check("~ marker + I(marker + 2 * score) + (1|sample)", "marker");
  EXPECT_LT(report.columns[0].vif_cells, 2);
  EXPECT_GT(report.columns[0].vif_samples, 5);
  EXPECT_THAT(report.warnings, Contains(HasSubstr("collinear")));
}

}  // namespace
}  // namespace cellwarp
