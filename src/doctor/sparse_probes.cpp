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

}  // namespace

void add_sparse_probes(std::vector<Probe>& probes) {
  const auto probe = [](Index rows, double density, Index width) {
    return [=](const Context& context) { return probe_product(context, rows, density, width); };
  };
  probes.push_back({"sparse product, short rows", 1e-5, probe(301, 0.03, 48)});
  probes.push_back({"sparse product, short rows, odd width", 1e-5, probe(301, 0.03, 19)});
  probes.push_back({"sparse product, long rows", 1e-5, probe(37, 0.7, 19)});
}

}  // namespace cellwarp::doctor
