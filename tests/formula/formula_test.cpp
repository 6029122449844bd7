#include "cellwarp/formula.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"

namespace cellwarp {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;
using Names = std::vector<std::string>;

constexpr Index rows = 24;

Column cycle(const std::string& name, const Names& levels, Index run) {
  Names labels;
  for (Index row = 0; row < rows; ++row) {
    labels.push_back(levels[row / run % levels.size()]);
  }
  return {name, make_factor(labels)};
}

Column numbers(const std::string& name, const std::function<double(Index)>& value) {
  std::vector<double> values;
  for (Index row = 0; row < rows; ++row) {
    values.push_back(value(row));
  }
  return {name, values};
}

class FormulaTest : public ::testing::Test {
 protected:
  Design design(const std::string& text, const DesignOptions& options = {}) const {
    return make_design(context_, Formula(text), table_, options);
  }
  Names names(const std::string& text) const { return design(text).names; }

  std::vector<double> contrast(const std::string& formula, const std::string& text) const {
    const Matrix<double> weights = make_contrast(design(formula), text);
    return {weights.values().begin(), weights.values().end()};
  }

  template <class Work>
  void expect_refusal(const Work& work, const std::string& words) const {
    EXPECT_THAT(work, ThrowsMessage<InputError>(HasSubstr(words)));
  }
  void expect_refusal(const char* formula, const std::string& words) const {
    expect_refusal([&] { design(formula); }, words);
  }

  Context context_{{.device = "cpu"}};
  ColumnTable table_ = column_table(
      {cycle("group", {"B", "A", "C"}, 1), cycle("sex", {"F", "M"}, 3),
       cycle("donor", {"d1", "d2", "d3", "d4"}, 6), cycle("site", {"x", "y"}, 3),
       cycle("cell type", {"CD4+ T", "B-1"}, 2), cycle("weight", {"60", "71", "82", "93 kg"}, 1),
       cycle("gappy", {"u", "v", ""}, 4), numbers("x", [](Index i) { return i + 1.0; }),
       numbers("age", [](Index i) { return std::sin(i); }),
       numbers("year", [](Index i) { return 1e9 + i % 5; }),
       numbers("batch", [](Index i) { return 8.0 + i % 3; })},
      rows);
};

TEST_F(FormulaTest, NamesAndOrdersColumnsAsR) {
  EXPECT_EQ(names("~ group * sex + x"),
            (Names{"Intercept", "groupB", "groupC", "sexM", "x", "groupB:sexM", "groupC:sexM"}));
  EXPECT_EQ(names("~ 0 + group + sex"), (Names{"groupA", "groupB", "groupC", "sexM"}));
  EXPECT_EQ(names("~ x + sex - 1"), (Names{"x", "sexF", "sexM"}));
  EXPECT_EQ(names("~ sex / x"), (Names{"Intercept", "sexM", "sexF:x", "sexM:x"}));
  EXPECT_EQ(names("~ (x + age + sex)^2 - x:age"),
            (Names{"Intercept", "x", "age", "sexM", "x:sexM", "age:sexM"}));
  EXPECT_EQ(names("~factor(batch)"), (Names{"Intercept", "factor(batch)9", "factor(batch)10"}));
  EXPECT_EQ(names("~ `cell type`"), (Names{"Intercept", "cell typeCD4+ T"}));
}

TEST_F(FormulaTest, FillsProductsOfIndicatorsAndNumbers) {
  const Design result = design("~ group * x");
  EXPECT_THAT(result.values.row(3), ElementsAre(1, 1, 0, 4, 4, 0));
  EXPECT_THAT(result.values.row(5), ElementsAre(1, 0, 1, 6, 0, 6));
  EXPECT_THAT(result.terms[2].columns, ElementsAre(4, 5));
}

TEST_F(FormulaTest, ComputesColumnsAndOffsets) {
  const Design result =
      design("~ log(x) + I(-x^2 / 2 + 1) + scale(x) + offset(log2(x)) + offset(x)");
  EXPECT_EQ(result.names, (Names{"Intercept", "log(x)", "I(-x^2/2+1)", "scale(x)"}));
  const std::vector<double> expected = {1, std::log(4), -7, (4 - 12.5) / std::sqrt(50)};
  EXPECT_THAT(result.values.row(3), Pointwise(DoubleNear(1e-12), expected));
  EXPECT_DOUBLE_EQ(result.offset[3], 6);
}

TEST_F(FormulaTest, TakesTheChosenReferenceLevel) {
  const Names expected = {"Intercept", "groupA", "groupB"};
  EXPECT_EQ(names("~ relevel(group, ref = 'C')"), expected);
  const Design result = design("~ group", {.references = {{"group", "C"}}});
  EXPECT_EQ(result.names, expected);
  EXPECT_THAT(result.values.row(0), ElementsAre(1, 0, 1));
  expect_refusal("~ relevel(group, \"D\")", "'A', 'B', 'C'");
  expect_refusal([&] { design("~ x", {.references = {{"sex", "M"}}}); }, "no covariate");
}

TEST_F(FormulaTest, WritesOutRandomTerms) {
  const Design result = design("~ x + (1|donor/site) + (1 + x|sex) + (x||group)");
  ASSERT_EQ(result.random.size(), 5);
  EXPECT_EQ(result.random[0].group, "donor");
  EXPECT_EQ(result.random[1].group, "donor:site");
  EXPECT_EQ(result.random[1].label, "site:donor");
  EXPECT_EQ(result.random[1].factor.levels.size(), 8);
  EXPECT_EQ(result.random[2].names, (Names{"Intercept", "x"}));
  EXPECT_THAT(result.random[2].values.row(4), ElementsAre(1, 5));
  EXPECT_EQ(result.random[3].names, Names{"Intercept"});
  EXPECT_EQ(result.random[4].names, Names{"x"});
  EXPECT_EQ(Formula("~ (1 | a/b) + x").random_terms(), Names{"(1 | a/b)"});
}

TEST_F(FormulaTest, DropsDependentColumnsAndSaysWhy) {
  const Design result = design("~ sex + site + year + I(0 * x)");
  EXPECT_EQ(result.names, (Names{"Intercept", "sexM", "year"}));
  EXPECT_THAT(context_.log().notices, Contains(AllOf(HasSubstr("'sitey'"), HasSubstr("'sexM'"))));
  expect_refusal([&] { make_contrast(result, "site"); }, "collinear");
}

TEST_F(FormulaTest, CountsIncompleteRowsAndReportsTypes) {
  const Design result = design("~ gappy + batch");
  EXPECT_EQ(result.rows.size(), 16);
  EXPECT_EQ(result.rows[8], 12);
  EXPECT_EQ(context_.log().dropped.at("cells_missing_covariates"), 8);
  EXPECT_THAT(context_.log().notices,
              Contains(AllOf(HasSubstr("batch is numeric"), HasSubstr("gappy is a factor"))));
}

TEST_F(FormulaTest, PointsAtThePlaceOfAnError) {
  expect_refusal("~ x + + age", "character 7");
  expect_refusal("~ x + + age", "\n  ~ x + + age\n        ^");
  expect_refusal("~ x + (1|donor", "expected ')'");
  expect_refusal("~ x + 1|donor", "brackets");
  expect_refusal("y ~ x", "starts with '~'");
  expect_refusal("~ x^2", "I(x^2)");
  expect_refusal("~ poly(x)", "'poly' is no function");
  expect_refusal("~ x * (1|donor)", "both sides");
}

TEST_F(FormulaTest, NamesBadColumnsAndValues) {
  expect_refusal("~ gruop", "near matches: 'group'");
  expect_refusal("~ log(x - 1)", "-inf in row 1");
  expect_refusal("~ weight", "mostly numbers, but holds '93 kg'");
  EXPECT_EQ(names("~ factor(weight)").size(), 4);
  expect_refusal("~ log(sex)", "must hold numbers");
}

TEST_F(FormulaTest, RefusesWhatIsPastItsLimits) {
  const auto nested = [](Index depth) {
    return "~" + std::string(depth, '(') + "x" + std::string(depth, ')');
  };
  EXPECT_EQ(names(nested(Formula::max_nesting)).size(), 2);
  expect_refusal([&] { Formula{nested(Formula::max_nesting + 1)}; }, "limit of 32");
  expect_refusal([] { Formula{"~I(" + std::string(5000, '-') + "x)"}; }, "limit of 32");
  expect_refusal([&] { Formula{nested(100'000)}; }, "characters");
  expect_refusal("~ a*b*c*d*e*f*g*h*i*j*k*l*m*n*o*p*q*r*s*t*u*v*w*x*y*z", "500 terms");
}

TEST_F(FormulaTest, AnyTextIsParsedOrRefused) {
  const Names pieces = {"x", "sex", "+", "-", "*", ":", "/", "^",    "(",       ")",
                        "|", "1",   "0", "2", "`", ",", " ", "log(", "offset(", "relevel("};
  Index accepted = 0;
  Random random(1);
  for (Index trial = 0; trial < 20'000; ++trial) {
    std::string text = "~";
    for (Index length = random.below(8); length >= 0; --length) {
      text += pieces[random.below(pieces.size())];
    }
    try {
      accepted += design(text, {.report = false}).values.rows() == rows ? 1 : 0;
    } catch (const InputError&) {
      continue;
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST_F(FormulaTest, ReadsContrasts) {
  const std::string formula = "~ group + `cell type`";
  EXPECT_THAT(contrast(formula, "group"), ElementsAre(0, 1, 0, 0, 0, 0, 1, 0));
  EXPECT_THAT(contrast(formula, "groupB-groupC"), ElementsAre(0, 1, -1, 0));
  EXPECT_THAT(contrast(formula, "(groupB + groupC) / 2 - groupA"), ElementsAre(0, 0.5, 0.5, 0));
  EXPECT_THAT(contrast(formula, "2*cell typeCD4+ T + groupB"), ElementsAre(0, 1, 0, 2));
  EXPECT_THAT(contrast(formula, "groupB, -groupB"), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(contrast("~ sex * x", "x:sex"), ElementsAre(0, 0, 0, 1));
  expect_refusal([&] { contrast(formula, "groupD"); }, "near matches");
  expect_refusal([&] { contrast(formula, "groupA"); }, "reference level");
  expect_refusal([&] { contrast(formula, "groupB - 1"); }, "cannot add a number");
  expect_refusal([&] { contrast(formula, "groupB - group"); }, "stand alone");
}

}  // namespace
}  // namespace cellwarp
