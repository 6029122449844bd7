#include "backend/buffer.hpp"
#include "backend/sparse.hpp"
#include "core/random_matrix.hpp"
#include "doctor/probes.hpp"

namespace cellwarp::doctor {
namespace {

std::vector<double> probe_product(const Context& context, Index rows, double density, Index width) {
  constexpr Index depth = 1201;
  Backend& backend = context.backend();
  const SparseMatrix host = random_sparse_counts(rows, depth, density, 3, Random(1));
  const DeviceSparseInput a(backend, host);
  const auto x = to_device(backend, random_normal_matrix<float>(depth, width, Random(2)));
  const auto out = to_device(backend, random_normal_matrix<float>(rows, width, Random(3)));
  const auto addend = to_device(backend, random_normal_matrix<float>(rows, width, Random(4)));
  backend.primitives<SparsePrimitives>().multiply(
      a.view(), x.matrix(), out.matrix(), {.scale = 0.5F, .keep = -2, .addend = addend.matrix()});
  const Array<float> result = to_host(backend, out.span());
  return {result.begin(), result.end()};
}

std::vector<double> probe_relaxation(const Context& context) {
  constexpr Index size = 301;
  constexpr Index width = 48;
  Backend& backend = context.backend();
  const SparseMatrix host = random_sparse_counts(size, size, 0.03, 3, Random(1));
  const DeviceSparseInput a(backend, host);
  const auto ones = to_device(backend, std::vector<float>(size, 1));
  const auto residual = to_device(backend, random_normal_matrix<float>(size, width, Random(2)));
  const DeviceBuffer<float> solution(backend, size, width);
  const DeviceBuffer<PackedPair> directions(backend, 2 * size, width / 2);
  RelaxationStep step = {.scale = 0.01F,
                         .row_scale = ones.span(),
                         .residual = residual.matrix(),
                         .solution = solution.matrix()};
  for (Index round = 0; round < 8; ++round) {
    step.direction =
        std::exchange(step.next, directions.matrix().row_range(round % 2 * size, size));
    backend.primitives<SparsePrimitives>().relax(a.view(), step);
  }
  const Array<float> result = to_host(backend, solution.span());
  return {result.begin(), result.end()};
}

}  // namespace

void add_sparse_probes(std::vector<Probe>& probes) {
  const auto probe = [](Index rows, double density, Index width) {
    return [=](const Context& context) { return probe_product(context, rows, density, width); };
  };
  probes.push_back({"sparse product, short rows", 1e-5, probe(301, 0.03, 48)});
  probes.push_back({"sparse product, short rows, odd width", 1e-5, probe(301, 0.03, 19)});
  probes.push_back({"sparse product, long rows", 1e-5, probe(37, 0.7, 19)});
  probes.push_back({"sparse relaxation", 1e-5, probe_relaxation});
}

}  // namespace cellwarp::doctor
