#include "cellwarp/pseudobulk.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"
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

}  // namespace cellwarp
