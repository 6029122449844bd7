#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/eqtl.hpp"
#include "io/table_writer.hpp"

// The result tables of eQTL mapping. Each has tensorQTL's columns first, in its order.

namespace cellwarp::io {

/// Writes one table of cis pairs for each study.
class PairTables final : public PairSink {
 public:
  /// With a `slope_scale`, each row also has that and its confidence intervals.
  PairTables(const Context& context, std::span<const EqtlStudy> studies,
             std::span<const std::string> paths, std::string slope_scale);

  void set_variants(Index study, const std::string& chromosome,
                    std::span<const TestedVariant> variants) override;
  void write(std::span<const PhenotypePairs> pairs) override;
  /// Returns the number of rows written.
  Index close();

 private:
  /// The fields of a variant, which every gene around it repeats.
  struct VariantText {
    Index position;
    std::string id;
    std::string frequency;
    std::string place;
  };

  void format(const PhenotypePairs& pairs, Index first, Index end, Row& row) const;

  const Context& context_;
  std::span<const EqtlStudy> studies_;
  std::string slope_scale_;
  std::vector<std::unique_ptr<TableWriter>> tables_;
  std::vector<bool> has_end_distance_;
  Index study_ = 0;
  std::vector<VariantText> variants_;
  Index rows_ = 0;
};

/// Writes one table of distant pairs for each study.
class TransTables final : public TransSink {
 public:
  TransTables(const Context& context, std::span<const EqtlStudy> studies,
              std::span<const std::string> paths, std::string slope_scale);

  void write(Index study, const std::string& chromosome, std::span<const TransPair> pairs) override;
  /// Returns the number of rows written.
  Index close();

 private:
  std::span<const EqtlStudy> studies_;
  std::string slope_scale_;
  std::vector<std::unique_ptr<TableWriter>> tables_;
  Index rows_ = 0;
};

/// What the tables of one study's genes need besides their rows.
struct GeneTableStyle {
  const Context& context;
  const EqtlStudy& study;
  const EqtlOptions& options;
  /// What the slopes measure, such as "log2_cpm".
  std::string slope_scale;
};

void write_genes(const GeneTableStyle& style, const std::string& path,
                 std::span<const CisGene> genes);
void write_signals(const GeneTableStyle& style, const std::string& path,
                   std::span<const IndependentSignal> signals);
void write_credible_sets(const GeneTableStyle& style, const std::string& path,
                         std::span<const CredibleVariant> variants);
void write_interactions(const GeneTableStyle& style, const std::string& path,
                        std::span<const InteractionResult> genes);

void write_effect_differences(const Context& context, const std::string& path,
                              std::span<const EqtlStudy> studies, const CisResult& result);

}  // namespace cellwarp::io
