#include "planted_study.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/random.hpp"
#include "core/random_matrix.hpp"
#include "io/h5ad_writer.hpp"

namespace cellwarp::test {
namespace {

constexpr Index pools = 5;

/// By inversion.
float draw_count(Random& random, double mean, double size) {
  const double share = mean / (mean + size);
  double mass = std::pow(1 - share, size);
  double left = random.uniform() - mass;
  float count = 0;
  for (; left > 0 && mass > 1e-300; ++count) {
    mass *= share * (count + size) / (count + 1);
    left -= mass;
  }
  return count;
}

}  // namespace

PlantedStudy::PlantedStudy(const StudyShape& shape) : counts{.cols = shape.genes} {
  Random random(shape.seed);
  const Index samples = shape.individuals * shape.samples_each;
  std::vector<Index> sample_of_cell;
  std::vector<double> markers;
  std::vector<double> mean_markers(shape.individuals);
  for (Index sample = 0; sample < samples; ++sample) {
    const double size =
        static_cast<double>(shape.cells_each) * std::exp(shape.size_spread * random.normal());
    sample_of_cell.insert(sample_of_cell.end(), std::max(5LL, std::llround(size)), sample);
    markers.push_back(random.normal());
    mean_markers[sample / shape.samples_each] +=
        markers.back() / static_cast<double>(shape.samples_each);
  }
  random.shuffle(sample_of_cell.data(), std::ssize(sample_of_cell));

  const auto normals = [&](Index rows, std::uint64_t stream) {
    return random_normal_matrix<double>(rows, shape.genes, random.fork(stream));
  };
  const Matrix<double> by_gene = normals(1, 0);
  const Matrix<double> by_individual = normals(shape.individuals, 1);
  const Matrix<double> by_sample = normals(samples, 2);
  const Matrix<double> by_pool = normals(pools, 3);
  const Matrix<double> slopes = normals(samples, 4);

  std::map<std::string, std::vector<std::string>> labels;
  std::map<std::string, std::vector<double>> numbers;
  for (const Index sample : sample_of_cell) {
    const Index individual = sample / shape.samples_each;
    const Index pool = (sample + sample / pools) % pools;
    const double depth = 0.3 * random.normal();
    const double score = random.normal();
    labels["individual"].push_back(fmt::format("i{}", individual));
    labels["sample"].push_back(fmt::format("s{}", sample));
    labels["pool"].push_back(fmt::format("p{}", pool));
    labels["group"].push_back(individual % 2 == 0 ? "control" : "treated");
    labels["region"].push_back(fmt::format("r{}", sample % shape.samples_each));
    labels["type"].push_back(random.below(2) == 0 ? "B" : "T/NK");
    numbers["marker"].push_back(markers[sample]);
    numbers["score"].push_back(score);
    numbers["depth"].push_back(depth);
    numbers["n_counts"].push_back(5000 * std::exp(depth));

    const double effect = shape.within_slope * (markers[sample] - mean_markers[individual]) +
                          shape.between_slope * mean_markers[individual];
    for (std::int32_t gene = 0; gene < shape.genes; ++gene) {
      const double log_mean =
          by_gene(0, gene) - 0.3 + depth + shape.individual_sd * by_individual(individual, gene) +
          shape.sample_sd * by_sample(sample, gene) + shape.pool_sd * by_pool(pool, gene) +
          shape.slope_sd * slopes(sample, gene) * score + (gene < shape.affected ? effect : 0);
      if (const float count = draw_count(random, std::exp(log_mean), 2); count > 0) {
        counts.push(gene, count);
      }
    }
    counts.end_row();
  }
  for (const auto& [name, values] : labels) {
    columns.emplace_back(name, make_factor(values));
  }
  for (const auto& [name, values] : numbers) {
    columns.emplace_back(name, values);
  }
}

const Column& PlantedStudy::column(const std::string& name) const {
  return *std::ranges::find(columns, name, &Column::name);
}

std::vector<DeFit> PlantedStudy::fit(const Context& context, DeOptions options) const {
  if (!options.normalized && options.formula.find("offset") == std::string::npos) {
    options.library_size = "n_counts";
  }
  return differential_expression(context, MemoryCounts(counts.view(), Axis::cells), {}, table(),
                                 options);
}

void PlantedStudy::write(const std::string& path) const {
  const auto numbered = [](const char* prefix, Index count) {
    std::vector<std::string> names;
    for (Index i = 0; i < count; ++i) {
      names.push_back(fmt::format("{}{}", prefix, i));
    }
    return names;
  };
  std::vector<std::string> genes = numbered("g", counts.cols);
  genes.back() = "MT-CO1";
  io::write_h5ad(
      Context({.device = "cpu", .threads = 1}), path,
      {MemoryCounts(counts.view(), Axis::cells), numbered("c", counts.rows()), genes, columns});
}

}  // namespace cellwarp::test
