#include "eqtl/variant_panel.hpp"

#include <algorithm>

#include "core/parallel.hpp"

namespace cellwarp::eqtl {
namespace {

/// Sums over the donors in whom a variant is not missing. Whole calls give the same numbers
/// whether they are stored as calls or as dosages.
struct Tally {
  Index observed = 0;
  double sum = 0;
  /// About the mean.
  double squares = 0;
  /// Of the values above 0.5.
  Index carriers = 0;
  double carried = 0;
  /// Values below 1.5.
  Index other_carriers = 0;
};

Tally tally_whole(Index observed, Index ones, Index twos) {
  const Index sum = ones + 2 * twos;
  const auto spread = static_cast<double>(observed * (ones + 4 * twos) - sum * sum);
  return {observed,
          static_cast<double>(sum),
          spread / static_cast<double>(std::max<Index>(observed, 1)),
          ones + twos,
          static_cast<double>(sum),
          observed - twos};
}

Tally tally(std::span<const Call> calls) {
  // Short runs let the counters be bytes, so that a vector instruction counts many donors.
  constexpr std::size_t run = 240;
  Index ones = 0;
  Index twos = 0;
  Index missing = 0;
  for (std::size_t first = 0; first < calls.size(); first += run) {
    std::uint8_t counts[3] = {};
    for (const Call call : calls.subspan(first, std::min(run, calls.size() - first))) {
      counts[0] += call == 1 ? 1 : 0;
      counts[1] += call == 2 ? 1 : 0;
      counts[2] += call == missing_call ? 1 : 0;
    }
    ones += counts[0];
    twos += counts[1];
    missing += counts[2];
  }
  return tally_whole(std::ssize(calls) - missing, ones, twos);
}

Tally tally(std::span<const Dosage> dosages) {
  std::int32_t missing = 0;
  std::int32_t whole[3] = {};
  std::int32_t carriers = 0;
  std::int32_t high = 0;
  Index sum = 0;
  Index carried = 0;
  for (const Dosage dosage : dosages) {
    missing += dosage == missing_dosage ? 1 : 0;
    for (int copies = 0; copies < 3; ++copies) {
      whole[copies] += dosage == copies * dosage_per_allele ? 1 : 0;
    }
    carriers += dosage > dosage_per_allele / 2 ? 1 : 0;
    high += dosage >= dosage_per_allele / 2 * 3 ? 1 : 0;
    sum += std::max(dosage, 0);
    carried += dosage > dosage_per_allele / 2 ? dosage : 0;
  }
  const Index observed = std::ssize(dosages) - missing;
  if (whole[0] + whole[1] + whole[2] == observed) {
    return tally_whole(observed, whole[1], whole[2]);
  }

  const double mean = static_cast<double>(sum) / static_cast<double>(observed);
  double squares = 0;
#pragma omp simd simdlen(4) reduction(+ : squares)
  for (std::size_t i = 0; i < dosages.size(); ++i) {
    const double deviation = (dosages[i] - mean) * (dosages[i] >= 0 ? 1 : 0);
    squares += deviation * deviation;
  }
  return {observed,
          static_cast<double>(sum) / dosage_per_allele,
          squares * alleles_per_dosage * alleles_per_dosage,
          carriers,
          static_cast<double>(carried) / dosage_per_allele,
          observed - high};
}

/// The counts of tensorQTL, in which a missing call has the variant's mean.
void describe(const Tally& counts, Index donors, TestedVariant& variant) {
  if (counts.observed == 0) {
    return;
  }
  const double mean = counts.sum / static_cast<double>(counts.observed);
  const Index missing = donors - counts.observed;
  const double carried = counts.carried + (mean > 0.5 ? static_cast<double>(missing) * mean : 0);
  const auto copies = static_cast<Index>(carried + 1e-9);
  variant.af = mean / 2;
  if (variant.af <= 0.5) {
    variant.ma_samples = counts.carriers + (mean > 0.5 ? missing : 0);
    variant.ma_count = copies;
  } else {
    variant.ma_samples = counts.other_carriers + (mean < 1.5 ? missing : 0);
    variant.ma_count = 2 * donors - copies;
  }
}

template <class Code>
void gather(const Code* stored, std::span<const Index> columns, bool in_order, Code* row) {
  if (in_order) {
    std::copy_n(stored, columns.size(), row);
  } else {
    std::ranges::transform(columns, row, [=](Index column) { return stored[column]; });
  }
}

template <class Code>
void move_row(Matrix<Code>& values, Index from, Index to) {
  if (!values.empty()) {
    std::ranges::copy(values.row(from), &values(to, 0));
  }
}

}  // namespace

VariantPanel::VariantPanel(const Context& context, std::span<const StoredVariant> stored,
                           std::span<const Index> columns)
    : backend_(&context.backend()),
      donors_(std::ssize(columns)),
      variants_(stored.size()),
      ordinals_(stored.size()),
      means_(stored.size()),
      squares_(stored.size()) {
  if (std::ranges::any_of(stored,
                          [](const StoredVariant& row) { return row.dosages != nullptr; })) {
    dosages_ = Matrix<Dosage>(size(), donors_);
  } else {
    calls_ = Matrix<Call>(size(), donors_);
  }
  const bool in_order = std::ranges::is_sorted(columns) && columns.back() == donors_ - 1;
  parallel_ranges(context, size(), 256, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      load(row, stored[row], columns, in_order);
    }
  });
}

void VariantPanel::load(Index row, const StoredVariant& stored, std::span<const Index> columns,
                        bool in_order) {
  if (dosages_.empty()) {
    gather(stored.calls, columns, in_order, &calls_(row, 0));
  } else if (stored.dosages != nullptr) {
    gather(stored.dosages, columns, in_order, &dosages_(row, 0));
  } else {
    std::ranges::transform(columns, &dosages_(row, 0),
                           [&](Index column) { return to_dosage(stored.calls[column]); });
  }
  const Tally counts = dosages_.empty() ? tally(calls_.row(row)) : tally(dosages_.row(row));
  static_cast<Variant&>(variants_[row]) = *stored.variant;
  describe(counts, donors_, variants_[row]);
  ordinals_[row] = stored.ordinal;
  means_[row] = counts.observed == 0 ? 0 : 2 * variants_[row].af;
  squares_[row] = counts.squares;
}

std::vector<double> VariantPanel::centred(Index variant) const {
  std::vector<double> values(donors_);
  const auto deviation = [mean = means_[variant]](auto code) {
    return alleles_or(code, mean) - mean;
  };
  if (dosages_.empty()) {
    std::ranges::transform(calls_.row(variant), values.begin(), deviation);
  } else {
    std::ranges::transform(dosages_.row(variant), values.begin(), deviation);
  }
  return values;
}

VariantRange VariantPanel::between(Index first, Index last) const {
  return {std::ranges::lower_bound(variants_, first, {}, &Variant::position) - variants_.begin(),
          std::ranges::upper_bound(variants_, last, {}, &Variant::position) - variants_.begin()};
}

void VariantPanel::keep(std::span<const char> flags) {
  Index kept = 0;
  for (Index row = 0; row < size(); ++row) {
    if (flags[row] != 0 && kept < row) {
      variants_[kept] = std::move(variants_[row]);
      ordinals_[kept] = ordinals_[row];
      means_[kept] = means_[row];
      squares_[kept] = squares_[row];
      move_row(calls_, row, kept);
      move_row(dosages_, row, kept);
    }
    kept += flags[row] != 0 ? 1 : 0;
  }
  variants_.resize(kept);
}

const DeviceGenotypes& VariantPanel::on_device() const {
  if (!upload_) {
    Upload& upload = upload_.emplace();
    if (dosages_.empty()) {
      upload.calls = DeviceInput<Call>(*backend_, calls_.view().row_range(0, size()));
    } else {
      upload.dosages = DeviceInput<Dosage>(*backend_, dosages_.view().row_range(0, size()));
    }
    upload.means = DeviceInput<double>(*backend_, std::span(means_).first(size()));
    upload.view = {upload.calls.matrix(), upload.dosages.matrix(), upload.means.span()};
  }
  return upload_->view;
}

}  // namespace cellwarp::eqtl
