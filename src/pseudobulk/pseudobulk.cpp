#include "cellwarp/pseudobulk.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "pseudobulk/group_sums.hpp"

namespace cellwarp {
namespace {

/// Numbers the pairs of cell type and donor that occur, in order. Both factors must be sorted.
std::vector<std::int32_t> number_samples(const Factor& donors, const Factor& types,
                                         std::vector<PseudobulkSample>& samples) {
  constexpr std::int32_t left_out = -1;
  const Index donor_count = std::ssize(donors.levels);
  std::unordered_map<Index, std::int32_t> sample_of_pair;
  std::vector<std::int32_t*> sample_of_cell;
  std::vector<Index> pairs;
  for (std::size_t cell = 0; cell < donors.codes.size(); ++cell) {
    const bool is_known =
        donors.codes[cell] != Factor::missing && types.codes[cell] != Factor::missing;
    const Index pair = is_known ? types.codes[cell] * donor_count + donors.codes[cell] : -1;
    const auto [entry, is_new] = sample_of_pair.try_emplace(pair, left_out);
    sample_of_cell.push_back(&entry->second);
    if (is_new && is_known) {
      pairs.push_back(pair);
    }
  }
  std::ranges::sort(pairs);
  for (const Index pair : pairs) {
    sample_of_pair[pair] = static_cast<std::int32_t>(samples.size());
    samples.push_back({types.levels[pair / donor_count], donors.levels[pair % donor_count]});
  }

  std::vector<std::int32_t> numbers;
  numbers.reserve(sample_of_cell.size());
  for (const std::int32_t* sample : sample_of_cell) {
    numbers.push_back(*sample);
    if (*sample != left_out) {
      ++samples[*sample].cells;
    }
  }
  return numbers;
}

Factor sorted(Factor factor) {
  sort_levels(factor);
  return factor;
}

double sum_of(std::span<const double> values) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < values.size(); ++i) {
    sum += values[i];
  }
  return sum;
}

/// For each donor, one of its cells that has a value, or -1.
std::vector<Index> representative_cells(const Factor& donors, const Column& column) {
  const Factor values = column.factor();
  std::vector<Index> cells(donors.levels.size(), -1);
  for (Index cell = 0; cell < std::ssize(donors.codes); ++cell) {
    const std::int32_t donor = donors.codes[cell];
    if (donor == Factor::missing || values.codes[cell] == Factor::missing) {
      continue;
    }
    if (cells[donor] < 0) {
      cells[donor] = cell;
    }
    if (values.codes[cell] != values.codes[cells[donor]]) {
      fail_input(
          "the covariate {} is both {} and {} in donor {}, but a covariate must have one value for "
          "each donor. Leave it out, "
          "or give donor-level values in a table with --covariates",
          in_quotes(column.name()), in_quotes(values.levels[values.codes[cells[donor]]]),
          in_quotes(values.levels[values.codes[cell]]), in_quotes(donors.levels[donor]));
    }
  }
  return cells;
}

}  // namespace

std::vector<std::string> Pseudobulk::cell_types() const {
  std::vector<std::string> types;
  for (const PseudobulkSample& sample : samples) {
    if (types.empty() || types.back() != sample.cell_type) {
      types.push_back(sample.cell_type);
    }
  }
  return types;
}

Pseudobulk pseudobulk(const Context& context, const CountSource& counts, const Factor& donors,
                      const Factor& cell_types) {
  const Stage stage(context, "pseudobulk");
  const Index cells = counts.shape().cells;
  if (std::ssize(donors.codes) != cells || std::ssize(cell_types.codes) != cells) {
    fail_input("the counts have {} cells, but there are {} donor labels and {} cell type labels",
               cells, donors.codes.size(), cell_types.codes.size());
  }
  Pseudobulk result;
  const std::vector<std::int32_t> sample_of_cell =
      number_samples(sorted(donors), sorted(cell_types), result.samples);
  if (result.samples.empty()) {
    fail_input("no cell has both a donor and a cell type. Check --donor and --cell-type");
  }
  if (const Index left_out = std::ranges::count(sample_of_cell, -1); left_out > 0) {
    context.count_dropped("cells_in_no_sample", left_out);
  }

  result.sums = sum_by_group(context, counts, sample_of_cell, std::ssize(result.samples));
  parallel_for(context, result.sums.rows(),
               [&](Index i, int) { result.samples[i].library_size = sum_of(result.sums.row(i)); });
  return result;
}

DonorMetadata donor_metadata(const Context& context, const Factor& donors,
                             std::span<const Column> cell_columns) {
  DonorMetadata metadata{donors.levels};
  for (const Column& column : cell_columns) {
    if (column.size() != std::ssize(donors.codes)) {
      fail_input("the covariate {} has {} values for {} cells", in_quotes(column.name()),
                 column.size(), donors.codes.size());
    }
    const Column& by_donor =
        metadata.columns.emplace_back(column.select(representative_cells(donors, column)));
    context.notice(
        by_donor.is_numeric()
            ? fmt::format("the covariate {} is numeric; --categorical would make groups of it",
                          in_quotes(column.name()))
            : fmt::format("the covariate {} is categorical, with {} levels",
                          in_quotes(column.name()), by_donor.factor().levels.size()));
  }
  return metadata;
}

}  // namespace cellwarp
