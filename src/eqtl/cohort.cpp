#include "eqtl/cohort.hpp"

#include <algorithm>
#include <unordered_map>

#include "backend/association.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "io/unmatched_names.hpp"

namespace cellwarp {

std::string_view to_string(PhenotypeStatus status) {
  constexpr std::string_view names[] = {"ok",       "beta_misfit",    "no_variants",
                                        "constant", "missing_values", "no_convergence"};
  return names[static_cast<int>(status)];
}

namespace eqtl {
namespace {

constexpr Index names_in_a_notice = 5;

void require_shape(const std::vector<std::string>& donors, std::size_t rows,
                   const Matrix<double>& values, const std::string& what) {
  if (values.rows() != static_cast<Index>(rows) ||
      (rows > 0 && values.cols() != std::ssize(donors))) {
    fail_input("the {} are {} x {} values, for {} names and {} donors", what, values.rows(),
               values.cols(), rows, donors.size());
  }
  if (const std::optional<Index> repeat = find_repeat(donors)) {
    fail_input("the {} list the donor {} twice. Repeated samples are not independent: keep one",
               what, in_quotes(donors[*repeat]));
  }
}

std::vector<std::string> complete_donors(const DonorTable& table, const std::string& what) {
  require_shape(table.donors, table.names.size(), table.values, what);
  std::vector<bool> complete(table.donors.size(), true);
  for (Index j = 0; j < table.values.rows(); ++j) {
    const auto is_finite = [](double value) { return std::isfinite(value); };
    if (std::ranges::none_of(table.values.row(j), is_finite)) {
      fail_input("{} of the {} has no value for any donor. Remove it", in_quotes(table.names[j]),
                 what);
    }
    for (Index i = 0; i < table.values.cols(); ++i) {
      complete[i] = complete[i] && is_finite(table.values(j, i));
    }
  }
  std::vector<std::string> donors;
  for (std::size_t i = 0; i < complete.size(); ++i) {
    if (complete[i]) {
      donors.push_back(table.donors[i]);
    }
  }
  return donors;
}

}  // namespace

Cohort::Cohort(const Context& context, const EqtlStudy& study, const GenotypeSource& genotypes,
               const EqtlOptions& options, Grouping grouping)
    : study_(&study), donors_(study.phenotypes.donors) {
  require_shape(donors_, study.phenotypes.phenotypes.size(), study.phenotypes.values, "phenotypes");
  if (!study.comparable_values.empty()) {
    require_shape(donors_, study.phenotypes.phenotypes.size(), study.comparable_values,
                  "comparable phenotypes");
  }
  choose_donors(context, genotypes, options);
  orthogonalise(context);
  form_units(context, grouping);
  find_paired_covariates(context);
}

std::string Cohort::about(const std::string& message) const {
  return study_->name.empty() ? message : study_->name + ": " + message;
}

std::vector<double> Cohort::select(std::span<const double> row) const {
  std::vector<double> selected(donors_.size());
  std::ranges::transform(phenotype_columns_, selected.begin(), [&](Index i) { return row[i]; });
  return selected;
}

Matrix<double> Cohort::select(const DonorTable& table) const {
  const std::vector<Index> columns = io::match_names(donors_, table.donors);
  Matrix<double> selected(table.values.rows(), size());
  for (Index j = 0; j < selected.rows(); ++j) {
    std::ranges::transform(columns, &selected(j, 0), [&](Index i) { return table.values(j, i); });
  }
  return selected;
}

void Cohort::keep_donors(const Context& context, const std::vector<std::string>& available,
                         const std::string& what) {
  const std::vector<std::string> dropped = io::unmatched_names(donors_, available);
  std::vector<std::string> kept = io::unmatched_names(donors_, dropped);
  if (kept.empty()) {
    throw InputError(about(fmt::format("no donor of the phenotypes has {}. {}", what,
                                       io::explain_mismatch(donors_, available))));
  }
  if (!dropped.empty()) {
    context.notice(about(fmt::format("dropped {} of {} donors, who lack {}: {}", dropped.size(),
                                     donors_.size(), what, list_some(dropped, names_in_a_notice))));
    context.count_dropped("donors", std::ssize(dropped));
  }
  donors_ = std::move(kept);
}

void Cohort::choose_donors(const Context& context, const GenotypeSource& genotypes,
                           const EqtlOptions& options) {
  keep_donors(context, genotypes.samples(), "genotypes in " + genotypes.name());
  for (const auto& [table, what] : {std::pair{&study_->covariates, "covariates"},
                                    {&study_->interactions, "interaction values"},
                                    {&study_->paired_covariates, "paired covariates"},
                                    {&study_->offsets, "offsets"}}) {
    if (!table->names.empty()) {
      keep_donors(context, complete_donors(*table, what), what);
    }
  }
  if (size() > max_donors) {
    fail_input("{} donors are more than the limit of {}", size(), max_donors);
  }
  if (!options.tensorqtl_stream) {
    std::ranges::sort(donors_);
  }
  phenotype_columns_ = io::match_names(donors_, study_->phenotypes.donors);
}

void Cohort::orthogonalise(const Context& context) {
  basis_ = Basis(size());
  const Matrix<double> covariates = select(study_->covariates);
  std::vector<std::string> dropped;
  for (Index j = 0; j < covariates.rows(); ++j) {
    if (!basis_.extend(covariates.row(j))) {
      dropped.push_back(study_->covariates.names[j]);
    }
  }
  if (size() - basis_.rank() < 2) {
    throw InputError(about(fmt::format(
        "{} donors and {} covariates leave no degree of freedom for a test. Use fewer covariates, "
        "or at least {} donors",
        size(), covariates.rows(), covariates.rows() + 3)));
  }
  if (!dropped.empty()) {
    context.notice(
        about(fmt::format("dropped covariates that are constant or collinear with earlier ones: {}",
                          list_some(dropped))));
    context.count_dropped("covariates_collinear", std::ssize(dropped));
  }
}

std::vector<PhenotypeStatus> Cohort::check_phenotypes(const Context& context) const {
  std::vector<PhenotypeStatus> statuses(study_->phenotypes.phenotypes.size());
  parallel_ranges(context, std::ssize(statuses), 16, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      std::vector<double> row = values(i);
      if (!std::isfinite(dot(row, row))) {
        statuses[i] = PhenotypeStatus::missing_values;
      } else {
        statuses[i] =
            basis_.project_out(row) > 0 ? PhenotypeStatus::tested : PhenotypeStatus::constant;
      }
    }
  });
  for (const PhenotypeStatus status :
       {PhenotypeStatus::missing_values, PhenotypeStatus::constant}) {
    if (const Index count = std::ranges::count(statuses, status); count > 0) {
      context.count_dropped(fmt::format("phenotypes_{}", to_string(status)), count);
    }
  }
  if (std::ranges::count(statuses, PhenotypeStatus::tested) == 0) {
    throw InputError(about(
        "every phenotype is constant or has a missing value. Remove the donors who lack values"));
  }
  return statuses;
}

void Cohort::find_paired_covariates(const Context& context) {
  const DonorTable& table = study_->paired_covariates;
  if (table.names.empty()) {
    return;
  }
  std::vector<std::string> ids;
  for (const Phenotype& each : study_->phenotypes.phenotypes) {
    ids.push_back(each.id);
  }
  paired_rows_ = io::match_names(ids, table.names);
  paired_columns_ = io::match_names(donors_, table.donors);
  const Index unpaired = std::ranges::count(paired_rows_, -1);
  if (unpaired == std::ssize(ids)) {
    fail_input("the paired covariates name none of the phenotypes. {}",
               io::explain_mismatch(table.names, ids));
  }
  if (unpaired > 0) {
    context.notice(about(fmt::format("{} phenotypes have no paired covariate", unpaired)));
  }
  for (const TestUnit& unit : units_) {
    if (size() - basis_.rank() - std::ssize(unit.phenotypes) < 2) {
      fail_input(
          "{} donors leave no degree of freedom for a paired covariate. Use fewer covariates",
          size());
    }
  }
}

std::vector<std::vector<double>> Cohort::paired_covariates(const TestUnit& unit) const {
  std::vector<std::vector<double>> covariates;
  for (const Index member : unit.phenotypes) {
    if (const Index row = paired_rows_[member]; row >= 0) {
      std::ranges::transform(paired_columns_, std::back_inserter(covariates.emplace_back()),
                             [&](Index i) { return study_->paired_covariates.values(row, i); });
    }
  }
  return covariates;
}

void Cohort::form_units(const Context& context, Grouping grouping) {
  const std::vector<PhenotypeStatus> statuses = check_phenotypes(context);
  std::unordered_map<std::string, std::size_t> unit_of_group;
  for (Index i = 0; i < std::ssize(statuses); ++i) {
    const Phenotype& member = phenotype(i);
    const bool grouped = grouping == Grouping::by_group && !member.group.empty();
    const std::size_t number =
        grouped ? unit_of_group.try_emplace(member.group, units_.size()).first->second
                : units_.size();
    if (number == units_.size()) {
      units_.push_back({{}, i, statuses[i], member.start, member.end});
    }
    TestUnit& unit = units_[number];
    if (phenotype(unit.first_phenotype).chromosome != member.chromosome) {
      fail_input("the group {} has phenotypes on two chromosomes. Split it",
                 in_quotes(member.group));
    }
    unit.start = std::min(unit.start, member.start);
    unit.end = std::max(unit.end, member.end);
    if (statuses[i] == PhenotypeStatus::tested) {
      unit.phenotypes.push_back(i);
      unit.status = PhenotypeStatus::tested;
    }
  }
}

}  // namespace eqtl
}  // namespace cellwarp
