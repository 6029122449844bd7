#include "backend/buffer.hpp"
#include "backend/likelihood.hpp"
#include "core/random_matrix.hpp"
#include "doctor/probes.hpp"

namespace cellwarp::doctor {
namespace {

constexpr Index dimensions = 3;
constexpr Index genes = 11;

SparseMatrix random_counts(const std::vector<Index>& unit_starts) {
  Random random(3);
  SparseMatrix counts{.cols = unit_starts.back()};
  for (Index gene = 0; gene < genes; ++gene) {
    for (std::size_t unit = 0; unit + 1 < unit_starts.size(); ++unit) {
      for (Index cell = unit_starts[unit]; cell < unit_starts[unit + 1];
           cell += 1 + random.below(4)) {
        counts.push(static_cast<std::int32_t>(cell), static_cast<float>(1 + random.below(9)));
      }
      counts.end_row();
    }
  }
  return counts;
}

template <int channels>
std::vector<double> probe_sums(const Context& context) {
  Backend& backend = context.backend();
  const std::vector<Index> starts = {0, 32, 640, 736};
  Matrix<float> products =
      random_normal_matrix<float>(pair_count(dimensions), starts.back(), Random(1));
  std::ranges::fill(products.row(0), 1.0F);
  const auto device_starts = to_device(backend, starts);
  const auto device_products = to_device(backend, products);
  const UnitTable table{.unit_starts = device_starts.span(),
                        .dimensions = dimensions,
                        .products = device_products.matrix(),
                        .widths = {1, 3, 6, 3, 1, 3, 1}};
  const auto coefficients =
      to_device(backend, random_normal_matrix<float>(genes, table.units() * dimensions, Random(2)));

  auto& primitives = backend.primitives<LikelihoodPrimitives>();
  const DeviceBuffer<double> sums(backend, genes, table.units() * table.channel_start(channels));
  if constexpr (channels == logistic_channels) {
    primitives.logistic_sums(table, coefficients.matrix(), sums.matrix());
  } else {
    const SparseMatrix counts = random_counts(starts);
    const DeviceSparseInput device_counts(backend, counts);
    const auto order =
        to_device(backend, std::vector<std::int32_t>{4, 9, 0, 1, 2, 3, 5, 6, 7, 8, 10});
    const auto sizes = to_device(backend, std::vector<float>(genes, 2.5F));
    primitives.count_sums(table, {device_counts.view(), order.span(), sizes.span()},
                          coefficients.matrix(), sums.matrix());
  }
  const Array<double> result = to_host(backend, sums.span());
  return {result.begin(), result.end()};
}

}  // namespace

void add_likelihood_probes(std::vector<Probe>& probes) {
  probes.push_back({"logistic likelihood sums", 1e-5, probe_sums<logistic_channels>});
  probes.push_back({"negative binomial likelihood sums", 1e-5, probe_sums<count_channels>});
}

}  // namespace cellwarp::doctor
