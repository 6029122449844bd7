#include "backend/cpu/scan_plan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backend/cpu/linked_variants.hpp"

namespace cellwarp::cpu {
namespace {

constexpr Index max_plan_rows = 6144;
constexpr Index rows_per_task = 128;

/// Rounding a panel puts an error on a score whose standard deviation is at most 0.41 times the
/// variant's length, and whose tails are lighter than Gaussian. This is over seven of those.
constexpr float slack_per_length = 3;
/// For the rounding of weights, of the final shift and of the bound itself.
constexpr float fixed_slack = 2;

/// Writes the donors who have a copy in `row` that they lack in `other`, and returns their number.
std::int32_t list_extra_copies(const RoundedVariants& rounded, Index row, Index other,
                               DonorIndex* donors) {
  const Index words = rounded.plane_words();
  std::int32_t count = 0;
  for (Index word = 0; word < 2 * words; ++word) {
    const Index first_donor = (word < words ? word : word - words) * 64;
    std::uint64_t extra = rounded.planes(row)[word] & ~rounded.planes(other)[word];
    for (; extra != 0; extra &= extra - 1) {
      donors[count++] = static_cast<DonorIndex>(first_donor + std::countr_zero(extra));
    }
  }
  return count;
}

/// Five bits read as digits in base 3.
constexpr std::array<std::uint8_t, 32> ternary_value = [] {
  std::array<std::uint8_t, 32> values{};
  for (int bits = 1; bits < 32; ++bits) {
    values[bits] = static_cast<std::uint8_t>(3 * values[bits / 2] + bits % 2);
  }
  return values;
}();

std::uint64_t bits_from(std::span<const std::uint64_t> plane, Index first) {
  const auto word = [&](Index i) { return i < std::ssize(plane) ? plane[i] : 0; };
  const Index shift = first % 64;
  return word(first / 64) >> shift | (shift > 0 ? word(first / 64 + 1) << (64 - shift) : 0);
}

void write_keys(std::span<const std::uint64_t> planes, Index pass, std::uint64_t* keys) {
  constexpr std::uint64_t units_per_row = panel_width / 8;
  std::uint64_t carriers = bits_from(planes.first(planes.size() / 2), pass * donors_per_pass);
  std::uint64_t homozygotes = bits_from(planes.last(planes.size() / 2), pass * donors_per_pass);
  std::fill_n(keys, keys_per_pass, 0);
  for (Index table = 0; table < tables_per_pass; ++table) {
    const std::uint64_t entry = ternary_value[carriers % 32] + ternary_value[homozygotes % 32];
    keys[table / tables_per_key] |= (table * table_rows + entry) * units_per_row
                                    << (16 * (table % tables_per_key));
    carriers >>= donors_per_table;
    homozygotes >>= donors_per_table;
  }
}

class Planner {
 public:
  Planner(Workers workers, const LinkedVariants& linked, std::span<const Index> members)
      : workers_(workers),
        linked_(linked),
        input_(linked.input()),
        rounded_(linked.rounded()),
        members_(members) {
    plan_.donors = input_.genotypes.donors();
    for (const Index member : members) {
      plan_.variants.push_back(linked.variant(member));
    }
    plan_.gains.resize(members.size());
    plan_.slacks.resize(members.size());
    plan_.table_shares.assign(members.size(), 0);
  }

  ScanPlan build() && {
    find_parents();
    choose_routes();
    list_differences();
    make_table_keys();
    make_product_weights();
    return std::move(plan_);
  }

 private:
  template <class Body>
  void for_each(Index count, const Body& body) const {
    parallel_ranges(workers_, count, rows_per_task, [&](Index begin, Index end, int) {
      for (Index i = begin; i < end; ++i) {
        body(i);
      }
    });
  }

  /// The row that holds a member or a copy of it, or `Parent::none`.
  std::int32_t row_of(Index member, std::span<const std::int32_t> rows) const {
    while (member >= members_.front() && rows[member - members_.front()] == Parent::none) {
      member = linked_.original(member);
    }
    return member >= members_.front() ? rows[member - members_.front()] : Parent::none;
  }

  /// A row whose parent lies outside the plan looks for another.
  void find_parents() {
    std::vector<std::int32_t> rows(members_.back() - members_.front() + 1, Parent::none);
    for (std::int32_t row = 0; row < plan_.size(); ++row) {
      rows[members_[row] - members_.front()] = row;
    }
    parents_.resize(plan_.size());
    for_each(plan_.size(), [&](Index row) {
      const auto [member, distance] = linked_.parent(members_[row]);
      parents_[row] = {row_of(member, rows), distance};
      if (member != Parent::none && parents_[row].place == Parent::none) {
        parents_[row] = linked_.nearest_before(members_, row);
      }
    });
  }

  /// Costs are in differences. The tables' coarser scores must also be paid for in exact ones.
  void choose_routes() {
    const Index lookups = ceil_div(plan_.donors, donors_per_pass) * tables_per_pass * 2 / 3;
    Index saving = 0;
    for (const Parent& parent : parents_) {
      saving += std::max<Index>(0, parent.distance - lookups);
    }
    const bool use_tables = saving > 4 * table_rows * lookups;

    for (std::int32_t row = 0; row < plan_.size(); ++row) {
      if (rounded_[members_[row]].needs_products) {
        plan_.product_targets.push_back(row);
        continue;
      }
      if (use_tables && parents_[row].distance > lookups) {
        plan_.table_targets.push_back(row);
        plan_.table_shares[row] = 1;
      } else {
        const std::int32_t place = parents_[row].place;
        const auto parent = static_cast<std::int32_t>(place == Parent::none ? plan_.size() : place);
        plan_.differences.push_back({row, parent, 0, 0});
        plan_.table_shares[row] = parent < row ? plan_.table_shares[parent] : 0;
      }
      finish_rounded_row(row);
    }
  }

  void finish_rounded_row(std::int32_t row) {
    const RoundedVariant& variant = rounded_[members_[row]];
    const auto count = static_cast<std::int32_t>(variant.remainders.size());
    if (count > 0) {
      plan_.remainder_steps.push_back({row, count});
      plan_.remainders.insert(plan_.remainders.end(), variant.remainders.begin(),
                              variant.remainders.end());
    }
    set_bound(row, 1, variant.length, 0.5F * static_cast<float>(count));
    plan_.longest_variant = std::max(plan_.longest_variant, variant.length);
  }

  /// For a variant that is scored in multiples of `unit`, in which it has this `length`.
  void set_bound(Index row, float unit, float length, float extra_slack) {
    plan_.gains[row] = input_.scales[plan_.variants[row]] * unit;
    plan_.slacks[row] = slack_per_length * length + fixed_slack + extra_slack;
  }

  void list_differences() {
    std::vector<Index> offsets = {0};
    for (const DifferenceStep& step : plan_.differences) {
      offsets.push_back(offsets.back() + parents_[step.row].distance);
    }
    plan_.difference_donors.resize(offsets.back());
    for_each(std::ssize(plan_.differences), [&](Index i) {
      DifferenceStep& step = plan_.differences[i];
      DonorIndex* donors = plan_.difference_donors.data() + offsets[i];
      const Index own = members_[step.row];
      const Index parent = step.parent < plan_.size() ? members_[step.parent] : rounded_.size();
      step.added = list_extra_copies(rounded_, own, parent, donors);
      step.removed = list_extra_copies(rounded_, parent, own, donors + step.added);
    });
  }

  void make_table_keys() {
    const Index targets = std::ssize(plan_.table_targets);
    plan_.table_keys =
        Matrix<std::uint64_t>(ceil_div(plan_.donors, donors_per_pass), keys_per_pass * targets);
    for_each(targets, [&](Index target) {
      for (Index pass = 0; pass < plan_.table_keys.rows(); ++pass) {
        write_keys(rounded_.planes(members_[plan_.table_targets[target]]), pass,
                   &plan_.table_keys(pass, keys_per_pass * target));
      }
    });
  }

  void make_product_weights() {
    const Index targets = std::ssize(plan_.product_targets);
    plan_.product_weights =
        Matrix<std::int16_t>(round_up(targets, product_tile_rows), round_up(plan_.donors, 2), 0);
    std::vector<float> lengths(targets);
    for_each(targets, [&](Index target) { lengths[target] = make_product_row(target); });
    for (const float length : lengths) {
      plan_.longest_variant = std::max(plan_.longest_variant, length);
    }
  }

  /// Scales the centred variant so that its largest value is 1, and returns its length then.
  float make_product_row(Index target) {
    const Index row = plan_.product_targets[target];
    Array<float> centred(plan_.donors);
    for (Index i = 0; i < plan_.donors; ++i) {
      centred[i] = static_cast<float>(input_.genotypes.centred(plan_.variants[row], i));
    }
    float largest = 1e-12F;
    float squares = 0;
#pragma omp simd reduction(max : largest) reduction(+ : squares)
    for (Index i = 0; i < plan_.donors; ++i) {
      largest = std::max(largest, std::fabs(centred[i]));
      squares += centred[i] * centred[i];
    }
    const float factor = (1 << product_weight_bits) / largest;
    std::int16_t* weights = &plan_.product_weights(target, 0);
    for (Index i = 0; i < plan_.donors; ++i) {
      weights[i] = static_cast<std::int16_t>(std::nearbyint(centred[i] * factor));
    }
    const float length = std::sqrt(squares) / largest;
    set_bound(row, largest, length, 0);
    return length;
  }

  Workers workers_;
  const LinkedVariants& linked_;
  const ScaledGenotypes& input_;
  const RoundedVariants& rounded_;
  std::span<const Index> members_;
  std::vector<Parent> parents_;
  ScanPlan plan_;
};

}  // namespace

std::vector<ScanPlan> plan_scan(Workers workers, const LinkedVariants& linked,
                                std::span<const Index> members) {
  const Index total = std::ssize(members);
  const Index count = ceil_div(total, max_plan_rows);
  std::vector<ScanPlan> plans;
  for (Index i = 0; i < count; ++i) {
    const Index begin = total * i / count;
    const Index end = total * (i + 1) / count;
    plans.push_back(Planner(workers, linked, members.subspan(begin, end - begin)).build());
  }
  return plans;
}

}  // namespace cellwarp::cpu
