#include "core/random_matrix.hpp"
#include "doctor/probes.hpp"
#include "graph/binary_matrix.hpp"

namespace cellwarp::doctor {
namespace {

constexpr Index sets = 141;
constexpr Index members = 301;

std::vector<graph::BinaryMatrix> random_sets(const Context& context, Index cols) {
  return graph::to_binary_blocks(context, random_sparse_counts(sets, cols, 0.2, 1, Random(1)));
}

template <class T>
std::vector<double> as_numbers(Backend& backend, const DeviceBuffer<T>& buffer) {
  const Array<T> values = to_host(backend, buffer.span());
  return {values.begin(), values.end()};
}

std::vector<double> probe_all_pairs(const Context& context) {
  Backend& backend = context.backend();
  auto& jaccard = backend.primitives<JaccardPrimitives>();
  graph::DeviceSetsInput input(backend, random_sets(context, members));
  const DeviceBuffer<float> tiles(backend, SymmetricTiles::size(sets));
  jaccard.all_pairs(input.view(), SetSimilarity::jaccard, 1, tiles.span());
  const auto x = to_device(backend, random_normal_matrix<float>(sets, 32, Random(2)));
  const DeviceBuffer<float> out(backend, sets, 32);
  jaccard.multiply(tiles.span(), x.matrix(), out.matrix(), {});
  return as_numbers(backend, out);
}

std::vector<double> probe_nearest(const Context& context) {
  Backend& backend = context.backend();
  graph::DeviceSetsInput input(backend, random_sets(context, members));
  const DeviceBuffer<std::int32_t> neighbors(backend, sets, 7);
  const DeviceBuffer<float> similarities(backend, sets, 7);
  backend.primitives<JaccardPrimitives>().nearest(input.view(), neighbors.matrix(),
                                                  similarities.matrix());
  return as_numbers(backend, neighbors);
}

template <class Sum>
std::vector<double> probe_binary_product(const Context& context) {
  constexpr Index cols = band_width + members;
  Backend& backend = context.backend();
  graph::DeviceSetsInput input(backend, random_sets(context, cols));
  const auto x = to_device(backend, random_normal_matrix<float>(cols, 16, Random(2)));
  const auto out = to_device(backend, random_normal_matrix<Sum>(sets, 16, Random(3)));
  backend.primitives<JaccardPrimitives>().add_product(input.view().blocks[0], x.matrix(),
                                                      out.matrix());
  return as_numbers(backend, out);
}

}  // namespace

void add_jaccard_probes(std::vector<Probe>& probes) {
  probes.push_back({"all-pairs Jaccard, times a panel", 1e-5, probe_all_pairs});
  probes.push_back({"Jaccard neighbours", 0, probe_nearest});
  probes.push_back({"binary product, float32 sums", 1e-5, probe_binary_product<float>});
  probes.push_back({"binary product, float64 sums", 1e-5, probe_binary_product<double>});
}

}  // namespace cellwarp::doctor
