#include "backend/buffer.hpp"
#include "backend/likelihood.hpp"
#include "core/random_matrix.hpp"
#include "doctor/probes.hpp"

namespace cellwarp::doctor {
namespace {

constexpr Index dimensions = 3;
constexpr Index genes = 11;

enum class Sums { logistic, counts, detected };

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

template <Sums kind>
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
  const SparseMatrix counts = random_counts(starts);
  const DeviceSparseInput device_counts(backend, counts);

  auto& primitives = backend.primitives<LikelihoodPrimitives>();
  const Index width =
      kind == Sums::detected
          ? pair_count(dimensions + 1)
          : table.channel_start(kind == Sums::counts ? count_channels : logistic_channels);
  const DeviceBuffer<double> sums(backend, genes, table.units() * width);
  if constexpr (kind == Sums::logistic) {
    primitives.logistic_sums(table, coefficients.matrix(), sums.matrix());
  } else if constexpr (kind == Sums::counts) {
    const auto order =
        to_device(backend, std::vector<std::int32_t>{4, 9, 0, 1, 2, 3, 5, 6, 7, 8, 10});
    const auto sizes = to_device(backend, std::vector<float>(genes, 2.5F));
    primitives.count_sums(table, {device_counts.view(), order.span(), sizes.span()},
                          coefficients.matrix(), sums.matrix());
  } else {
    const auto scales = to_device(backend, std::vector<double>(starts.back(), 200));
    primitives.detected_sums(table, device_counts.view(), scales.span(),
                             sums.matrix(counts.rows(), width));
  }
  const Array<double> result = to_host(backend, sums.span());
  return {result.begin(), result.end()};
}

}  // namespace

void add_likelihood_probes(std::vector<Probe>& probes) {
  probes.push_back({"logistic likelihood sums", 1e-5, probe_sums<Sums::logistic>});
  probes.push_back({"negative binomial likelihood sums", 1e-5, probe_sums<Sums::counts>});
  probes.push_back({"sums over detected cells", 1e-12, probe_sums<Sums::detected>});
}

}  // namespace cellwarp::doctor
