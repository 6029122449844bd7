// What plots and the tensorQTL interface need besides the `eqtl` command.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cmath>

#include "bindings.hpp"
#include "cellwarp/genotypes.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "stats/q_values.hpp"

namespace cellwarp::python {
namespace {

struct VariantDosages {
  Variant variant;
  std::vector<std::string> samples;
  std::vector<double> dosages;
};

VariantDosages find_variant(const Context& context, const std::vector<std::filesystem::path>& paths,
                            const std::string& id) {
  const std::unique_ptr<GenotypeSource> source = open_genotypes(context, paths);
  for (GenotypeBlock block; source->next(block); context.throw_if_cancelled()) {
    const auto variant = std::ranges::find(block.variants, id, &Variant::id);
    if (variant == block.variants.end()) {
      continue;
    }
    const Index row = variant - block.variants.begin();
    VariantDosages found{*variant, source->samples()};
    for (Index sample = 0; sample < std::ssize(found.samples); ++sample) {
      const Dosage dosage =
          block.has_dosages() ? block.dosages(row, sample) : to_dosage(block.calls(row, sample));
      found.dosages.push_back(dosage == missing_dosage ? NAN : dosage * alleles_per_dosage);
    }
    return found;
  }
  fail_input("{} has no variant {}", source->name(), in_quotes(id));
}

nb::tuple read_variant(const Context& context, const std::vector<std::filesystem::path>& paths,
                       const std::string& id) {
  VariantDosages found = without_gil([&] { return find_variant(context, paths, id); });
  return nb::make_tuple(to_list(found.samples), to_numpy(std::move(found.dosages)),
                        to_str(found.variant.effect_allele), to_str(found.variant.other_allele));
}

}  // namespace

void bind_eqtl(nb::module_& module) {
  module.def("read_variant", read_variant, "context"_a, "paths"_a, "variant_id"_a);
  module.def(
      "q_values",
      [](const std::vector<double>& pvals, std::optional<double> lambda) {
        return stats::q_values(pvals, stats::usable_null_share(pvals, lambda).value_or(1));
      },
      "pvals"_a, "storey_lambda"_a.none());
}

}  // namespace cellwarp::python
