#include "stats/false_discovery.hpp"

#include <algorithm>
#include <cmath>

namespace cellwarp::stats {

std::vector<double> benjamini_hochberg(std::span<const double> p_values,
                                       std::span<const double> weights) {
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < p_values.size(); ++i) {
    if (!std::isnan(p_values[i])) {
      order.push_back(i);
    }
  }
  std::sort(order.begin(), order.end(),
            [&](std::size_t a, std::size_t b) { return p_values[a] < p_values[b]; });

  std::vector<double> adjusted(p_values.begin(), p_values.end());
  std::vector<double> weight_up_to = {0};
  for (const std::size_t i : order) {
    weight_up_to.push_back(weight_up_to.back() + (weights.empty() ? 1 : weights[i]));
  }
  double smallest = 1;
  for (std::size_t rank = order.size(); rank > 0; --rank) {
    const std::size_t i = order[rank - 1];
    smallest = std::min(smallest, p_values[i] * weight_up_to.back() / weight_up_to[rank]);
    adjusted[i] = smallest;
  }
  return adjusted;
}

}  // namespace cellwarp::stats
