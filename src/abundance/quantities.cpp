#include "abundance/quantities.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp {

const char* name_of(QuantityKind kind) {
  constexpr std::array names = {"log_share",    "lfc_total",   "lfc_parent", "own_effect",
                                "lfc_absolute", "sigma",       "cor",        "tau",
                                "kappa",        "sigma_kappa", "log_phi",    "sigma_total"};
  return names[static_cast<std::size_t>(kind)];
}

std::string PosteriorRow::label() const {
  if (level == 0 && node.empty()) {
    return name_of(kind);
  }
  return fmt::format("{}[{}{}{}]", name_of(kind), covariate.empty() ? "" : covariate + ",", level,
                     node.empty() ? "" : "," + node);
}

namespace abundance {
namespace {

/// Holds the other covariates at their means, and moves this one from 0 to 1 if those are its
/// values, or else from its mean by one standard deviation.
Contrast default_contrast(const Model& model, Index covariate) {
  const ColumnScaling scaling = model.geometry.design.scalings[covariate];
  std::vector<double> from(model.columns - 1, PosteriorRow::none);
  std::vector<double> to = from;
  from[covariate] = scaling.is_binary ? 0 : scaling.mean;
  to[covariate] = from[covariate] + scaling.unit;
  return {model.study.design.covariates[covariate], model.geometry.design.row_for(from),
          model.geometry.design.row_for(to)};
}

Contrast scaled_contrast(const Model& model, const AbundanceContrast& given) {
  if (std::ssize(given.from) != model.columns - 1 || given.to.size() != given.from.size()) {
    fail_input("contrast {} needs a value on each side for each of {}", in_quotes(given.name),
               list_some(model.study.design.covariates));
  }
  const Contrast contrast = {given.name, model.geometry.design.row_for(given.from),
                             model.geometry.design.row_for(given.to)};
  if (contrast.from == contrast.to) {
    fail_input("the two sides of contrast {} are the same; change a covariate",
               in_quotes(given.name));
  }
  constexpr double farthest = 30;
  for (Index column = 1; column < model.columns; ++column) {
    if (!(std::max(std::abs(contrast.from[column]), std::abs(contrast.to[column])) < farthest)) {
      fail_input("contrast {} sets {} far outside the samples' values; check its unit",
                 in_quotes(given.name), in_quotes(model.study.design.covariates[column - 1]));
    }
  }
  return contrast;
}

void list_changes(const Model& model, Index contrast, std::vector<Quantity>& list) {
  using enum QuantityKind;
  for (const QuantityKind kind : {lfc_total, lfc_parent, own_effect, lfc_absolute}) {
    if (kind == lfc_absolute && !model.has_totals()) {
      continue;
    }
    for (Index node = kind == lfc_absolute ? 0 : 1; node < model.tree.size(); ++node) {
      if (kind != lfc_parent || !model.tree.is_only_child(node)) {
        list.push_back({kind, model.tree[node].level, node, contrast});
      }
    }
  }
}

void list_scales(const Model& model, Index level, std::vector<Quantity>& list) {
  for (Index column = 0; column < model.columns; ++column) {
    list.push_back({.kind = QuantityKind::sigma, .level = level, .term = column});
  }
  for (Index column = 0; column < model.columns; ++column) {
    for (Index later = column + 1; later < model.columns; ++later) {
      list.push_back(
          {.kind = QuantityKind::cor, .level = level, .term = column, .later_column = later});
    }
  }
  if (level <= model.donor_levels) {
    list.push_back({QuantityKind::tau, level});
  }
}

}  // namespace

Quantities::Quantities(const Model& model, const std::vector<AbundanceContrast>& extra_contrasts) {
  for (Index covariate = 0; covariate < model.columns - 1; ++covariate) {
    contrasts.push_back(default_contrast(model, covariate));
  }
  for (const AbundanceContrast& given : extra_contrasts) {
    if (std::ranges::count(contrasts, given.name, &Contrast::name) > 0) {
      fail_input("{} already names a covariate or contrast; choose another name",
                 in_quotes(given.name));
    }
    contrasts.push_back(scaled_contrast(model, given));
  }

  const PopulationTree& tree = model.tree;
  for (Index node = 1; node < tree.size(); ++node) {
    list.push_back({QuantityKind::log_share, tree[node].level, node});
  }
  for (Index contrast = 0; contrast < std::ssize(contrasts); ++contrast) {
    list_changes(model, contrast, list);
  }
  for (Index level = 1; level <= tree.levels(); ++level) {
    list_scales(model, level, list);
  }
  list.push_back({QuantityKind::kappa});
  list.push_back({QuantityKind::sigma_kappa});
  for (Index node = tree.leaf_node(0); node < tree.size(); ++node) {
    list.push_back({QuantityKind::log_phi, tree.levels(), node});
  }
  if (model.has_totals()) {
    list.push_back({QuantityKind::sigma_total});
  }
}

PosteriorRow Quantities::labelled_row(const Model& model, Index index) const {
  const Quantity& quantity = list[index];
  const auto column_name = [&](Index column) {
    return column == 0 ? "baseline" : model.study.design.covariates[column - 1];
  };
  PosteriorRow row = {.kind = quantity.kind, .level = quantity.level};
  if (quantity.node >= 0) {
    row.node = model.tree[quantity.node].name;
  }
  if (quantity.is_change()) {
    row.covariate = contrasts[quantity.term].name;
  } else if (quantity.kind == QuantityKind::sigma) {
    row.covariate = column_name(quantity.term);
  } else if (quantity.kind == QuantityKind::cor) {
    row.covariate = column_name(quantity.term) + ":" + column_name(quantity.later_column);
  }
  return row;
}

}  // namespace abundance
}  // namespace cellwarp
