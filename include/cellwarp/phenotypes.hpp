#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"
#include "cellwarp/metadata.hpp"

namespace cellwarp {

/// A measured trait with a place in the genome, usually a gene's expression.
struct Phenotype {
  std::string id;
  std::string chromosome;
  /// The first and last base, 1-based, around which the cis window lies. Equal for a start site.
  Index start = 0;
  Index end = 0;
  /// Phenotypes that share a group, such as the introns of a gene, are tested as one. May be empty.
  std::string group;
  /// A gene's name for people, where `id` is an accession. May be empty.
  std::string symbol;
};

struct PhenotypeTable {
  std::vector<std::string> donors;
  std::vector<Phenotype> phenotypes;
  /// Phenotypes x donors. NaN is missing.
  Matrix<double> values;
};

/// Numeric variables of donors, such as covariates.
struct DonorTable {
  std::vector<std::string> donors;
  std::vector<std::string> names;
  /// Variables x donors. NaN is missing.
  Matrix<double> values;
};

/// Variables of donors that may be numbers or categories, with one row for each donor.
struct DonorMetadata {
  std::vector<std::string> donors;
  std::vector<Column> columns;
  /// Where it comes from, for messages.
  std::string source;
};

/// The variables as numbers. Categories become indicators of all their levels but the first.
DonorTable encode_variables(const DonorMetadata& metadata);

/// Throws InputError for a column of text that looks like mistyped numbers, or like names.
void require_categories(const Column& column, const std::string& source);

/// The variables of both tables, for the donors of `first`; NaN where `second` lacks a donor.
/// A table without variables leaves the other as it is.
DonorTable join_variables(const DonorTable& first, const DonorTable& second);

/// Reads a phenotype BED in the layout of tensorQTL (chromosome, start, end, ID, donors) or of
/// QTLtools (group and strand before the donors).
PhenotypeTable read_phenotypes(const Context& context, const std::filesystem::path& path);

/// Reads a table of phenotype and group into `Phenotype::group`.
void read_phenotype_groups(const std::filesystem::path& path, PhenotypeTable& table);

/// Reads variables of donors, who may be its rows or its columns: the axis is the one that names
/// more of `expected_donors`.
DonorMetadata read_donor_metadata(const Context& context, const std::filesystem::path& path,
                                  std::span<const std::string> expected_donors);

/// `read_donor_metadata`, checked and encoded as numbers.
DonorTable read_donor_table(const Context& context, const std::filesystem::path& path,
                            std::span<const std::string> expected_donors);

}  // namespace cellwarp
