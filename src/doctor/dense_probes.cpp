#include "backend/buffer.hpp"
#include "backend/dense.hpp"
#include "core/random_matrix.hpp"
#include "doctor/probes.hpp"

namespace cellwarp::doctor {
namespace {

template <class T>
std::vector<double> probe_product(const Context& context) {
  Backend& backend = context.backend();
  const auto a = to_device(backend, random_normal_matrix<T>(301, 67, Random(1)));
  const auto b = to_device(backend, random_normal_matrix<T>(301, 131, Random(2)));
  const DeviceBuffer<T> c(backend, 67, 131);
  backend.primitives<DensePrimitives>().multiply(a.matrix(), b.matrix(), c.matrix(),
                                                 {.transpose_a = true});
  const Array<T> result = to_host(backend, c.span());
  return {result.begin(), result.end()};
}

}  // namespace

void add_dense_probes(std::vector<Probe>& probes) {
  probes.push_back({"dense product, float32", 1e-5, probe_product<float>});
  probes.push_back({"dense product, float64", 1e-13, probe_product<double>});
}

}  // namespace cellwarp::doctor
