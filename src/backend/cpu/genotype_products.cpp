#include "backend/cpu/genotype_products.hpp"

#include <algorithm>

#include "cellwarp/matrix.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/genotype_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

template <class Real>
using Reals = hn::ScalableTag<Real>;
using Doubles = Reals<double>;
using Floats = Reals<float>;
constexpr Index double_lanes = hn::MaxLanes(Doubles());
constexpr Index tile_variants = double_lanes == 4 ? 3 : 4;
constexpr Index tile_vectors = double_lanes == 4 ? 4 : 6;

// Whole dosages decode to the very same numbers as hard calls.
static_assert(dosage_per_allele * alleles_per_dosage == 1);
static_assert(static_cast<float>(dosage_per_allele) * static_cast<float>(alleles_per_dosage) == 1);

template <class Tag, class Codes>
HWY_INLINE hn::Vec<Tag> to_real(Tag tag, Codes codes) {
  if constexpr (sizeof(hn::TFromD<Tag>) == sizeof(double)) {
    return hn::PromoteTo(tag, codes);
  } else {
    return hn::ConvertTo(tag, codes);
  }
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> centred(Tag tag, const Call* calls, hn::Vec<Tag> mean) {
  const auto codes =
      hn::PromoteTo(hn::Rebind<std::int32_t, Tag>(), hn::LoadU(hn::Rebind<Call, Tag>(), calls));
  const auto values = to_real(tag, codes);
  return hn::IfThenZeroElse(hn::Eq(values, hn::Set(tag, missing_call)), hn::Sub(values, mean));
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> centred(Tag tag, const Dosage* dosages, hn::Vec<Tag> mean) {
  const auto codes = to_real(tag, hn::LoadU(hn::Rebind<Dosage, Tag>(), dosages));
  const auto values = hn::Mul(codes, hn::Set(tag, alleles_per_dosage));
  return hn::Sub(hn::IfThenElse(hn::Lt(codes, hn::Zero(tag)), mean, values), mean);
}

/// Calls `use(donor, values)` for each whole vector of a centred variant. Returns the donors done.
template <class Tag, class Use>
HWY_INLINE Index for_each_vector(Tag tag, const DeviceGenotypes& genotypes, Index variant,
                                 const Use& use) {
  constexpr Index lanes = hn::MaxLanes(tag);
  const Index whole = genotypes.donors() / lanes * lanes;
  const auto mean = hn::Set(tag, static_cast<hn::TFromD<Tag>>(genotypes.means[variant]));
  const auto run = [&](const auto* codes) HWY_ATTR {
    for (Index donor = 0; donor < whole; donor += lanes) {
      use(donor, centred(tag, codes + donor, mean));
    }
  };
  if (genotypes.has_dosages()) {
    run(genotypes.dosages.row(variant));
  } else {
    run(genotypes.calls.row(variant));
  }
  return whole;
}

template <class Real>
void decode(const DeviceGenotypes& genotypes, Index variant, GenotypePower power, Real* row) {
  const bool square = power == GenotypePower::second;
  Index donor =
      for_each_vector(Reals<Real>(), genotypes, variant, [=](Index i, auto values) HWY_ATTR {
        hn::Store(square ? hn::Mul(values, values) : values, Reals<Real>(), row + i);
      });
  for (; donor < genotypes.donors(); ++donor) {
    const auto value = static_cast<Real>(genotypes.centred(variant, donor));
    row[donor] = square ? value * value : value;
  }
}

/// `count` decoded variants times the first `vectors.rows` vectors, which are at most `Width`.
template <Index Width, class Real>
void multiply_tile(MatrixView<const Real> decoded, Index count, MatrixView<const Real> vectors,
                   DeviceMatrix<Real> products) {
  if constexpr (Width > 1) {
    if (vectors.rows < Width) {
      return multiply_tile<Width - 1>(decoded, count, vectors, products);
    }
  }
  hn::Vec<Reals<Real>> sums[tile_variants][Width];
  for (Index v = 0; v < tile_variants; ++v) {
    for (Index j = 0; j < Width; ++j) {
      sums[v][j] = hn::Zero(Reals<Real>());
    }
  }
  for (Index donor = 0; donor < vectors.cols; donor += hn::Lanes(Reals<Real>())) {
    hn::Vec<Reals<Real>> values[tile_variants];
    for (Index v = 0; v < tile_variants; ++v) {
      values[v] = hn::Load(Reals<Real>(), &decoded(v, donor));
    }
    for (Index j = 0; j < Width; ++j) {
      const auto vector = hn::Load(Reals<Real>(), &vectors(j, donor));
      for (Index v = 0; v < tile_variants; ++v) {
        sums[v][j] = hn::MulAdd(values[v], vector, sums[v][j]);
      }
    }
  }
  Real totals[Width][tile_variants];
  for (Index j = 0; j < Width; ++j) {
    for (Index v = 0; v < tile_variants; ++v) {
      totals[j][v] = hn::GetLane(hn::SumOfLanes(Reals<Real>(), sums[v][j]));
    }
  }
  for (Index j = 0; j < Width; ++j) {
    std::copy_n(totals[j], count, products.row(j));
  }
}

template <class Real>
void multiply_range(const DeviceGenotypes& genotypes, GenotypePower power,
                    MatrixView<const Real> vectors, DeviceMatrix<Real> products) {
  Matrix<Real> decoded(tile_variants, vectors.cols, 0);
  for (Index first = 0; first < genotypes.variants(); first += tile_variants) {
    const Index count = std::min(tile_variants, genotypes.variants() - first);
    for (Index v = 0; v < count; ++v) {
      decode(genotypes, first + v, power, &decoded(v, 0));
    }
    for (Index j = 0; j < vectors.rows; j += tile_vectors) {
      const Index width = std::min(tile_vectors, vectors.rows - j);
      multiply_tile<tile_vectors, Real>(decoded, count, vectors.row_range(j, width),
                                        products.row_range(j, width).col_range(first, count));
    }
  }
}

}  // namespace

void multiply_doubles(const DeviceGenotypes& genotypes, GenotypePower power,
                      MatrixView<const double> vectors, DeviceMatrix<double> products) {
  multiply_range(genotypes, power, vectors, products);
}

void multiply_floats(const DeviceGenotypes& genotypes, GenotypePower power,
                     MatrixView<const float> vectors, DeviceMatrix<float> products) {
  multiply_range(genotypes, power, vectors, products);
}

void combine_range(const DeviceGenotypes& genotypes, const double* coefficients, double* sum) {
  for (Index variant = 0; variant < genotypes.variants(); ++variant) {
    const double coefficient = coefficients[variant];
    if (coefficient == 0) {
      continue;
    }
    Index donor =
        for_each_vector(Doubles(), genotypes, variant, [=](Index i, auto values) HWY_ATTR {
          const auto before = hn::LoadU(Doubles(), sum + i);
          hn::StoreU(hn::MulAdd(values, hn::Set(Doubles(), coefficient), before), Doubles(),
                     sum + i);
        });
    for (; donor < genotypes.donors(); ++donor) {
      sum[donor] += coefficient * genotypes.centred(variant, donor);
    }
  }
}

float genotype_dot(const DeviceGenotypes& genotypes, Index variant, const float* vector) {
  // Two sums take turns, which halves the chain of dependent additions.
  auto sum = hn::Zero(Floats());
  auto waiting = hn::Zero(Floats());
  Index donor = for_each_vector(Floats(), genotypes, variant, [&](Index i, auto values) HWY_ATTR {
    const auto next = hn::MulAdd(values, hn::LoadU(Floats(), vector + i), waiting);
    waiting = sum;
    sum = next;
  });
  float total = hn::GetLane(hn::SumOfLanes(Floats(), hn::Add(sum, waiting)));
  for (; donor < genotypes.donors(); ++donor) {
    total += static_cast<float>(genotypes.centred(variant, donor)) * vector[donor];
  }
  return total;
}

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(multiply_doubles);
HWY_EXPORT(multiply_floats);
HWY_EXPORT(combine_range);
HWY_EXPORT(genotype_dot);

namespace {

constexpr Index variants_per_task = 192;

template <class Real, class Kernel>
void multiply_in_tasks(Workers workers, Kernel kernel, const DeviceGenotypes& genotypes,
                       GenotypePower power, DeviceMatrix<const Real> vectors,
                       DeviceMatrix<Real> products) {
  constexpr Index widest_vector = 64 / sizeof(Real);
  Matrix<Real> padded(vectors.rows(), round_up(vectors.cols(), widest_vector), 0);
  for (Index j = 0; j < vectors.rows(); ++j) {
    std::copy_n(vectors.row(j), vectors.cols(), &padded(j, 0));
  }
  parallel_ranges(workers, genotypes.variants(), variants_per_task,
                  [&](Index begin, Index end, int) {
                    kernel(genotypes.variant_range(begin, end - begin), power, padded,
                           products.col_range(begin, end - begin));
                  });
}

}  // namespace

void multiply_genotypes(Workers workers, const DeviceGenotypes& genotypes, GenotypePower power,
                        DeviceMatrix<const double> vectors, DeviceMatrix<double> products) {
  multiply_in_tasks(workers, HWY_DYNAMIC_DISPATCH(multiply_doubles), genotypes, power, vectors,
                    products);
}

void multiply_genotypes(Workers workers, const DeviceGenotypes& genotypes, GenotypePower power,
                        DeviceMatrix<const float> vectors, DeviceMatrix<float> products) {
  multiply_in_tasks(workers, HWY_DYNAMIC_DISPATCH(multiply_floats), genotypes, power, vectors,
                    products);
}

void combine_genotypes(Workers workers, const DeviceGenotypes& genotypes,
                       DeviceSpan<const double> coefficients, DeviceSpan<double> sum) {
  Matrix<double> partial(ceil_div(genotypes.variants(), variants_per_task), sum.size(), 0);
  parallel_ranges(workers, genotypes.variants(), variants_per_task,
                  [&](Index begin, Index end, int) {
                    HWY_DYNAMIC_DISPATCH(combine_range)
                    (genotypes.variant_range(begin, end - begin), coefficients.data() + begin,
                     &partial(begin / variants_per_task, 0));
                  });
  std::fill_n(sum.data(), sum.size(), 0);
  for (Index task = 0; task < partial.rows(); ++task) {
    for (Index donor = 0; donor < sum.size(); ++donor) {
      sum[donor] += partial(task, donor);
    }
  }
}

float genotype_dot(const DeviceGenotypes& genotypes, Index variant, const float* vector) {
  return HWY_DYNAMIC_DISPATCH(genotype_dot)(genotypes, variant, vector);
}

}  // namespace cellwarp::cpu
#endif
