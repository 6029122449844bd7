#pragma once

#include <memory>
#include <vector>

#include "command.hpp"

namespace cellwarp::cli {

// Each is defined in commands/, in the file of its name.
std::unique_ptr<Command> abundance_command();
std::unique_ptr<Command> concordance_command();
std::unique_ptr<Command> de_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> embed_command();
std::unique_ptr<Command> eqtl_command();
std::unique_ptr<Command> hotspot_command();
std::unique_ptr<Command> knn_command();
std::unique_ptr<Command> report_command();
std::unique_ptr<Command> simulate_command();
std::unique_ptr<Command> walk_command();
std::unique_ptr<Command> esnp_expression_command();
std::unique_ptr<Command> esnp_enrichment_command();
std::unique_ptr<Command> esnp_entropy_command();
std::unique_ptr<Command> esnp_overlap_command();
std::unique_ptr<Command> esnp_upset_command();
std::unique_ptr<Command> esnp_distances_command();
std::unique_ptr<Command> esnp_alleles_command();
std::unique_ptr<Command> esnp_motifs_command();
std::unique_ptr<Command> pseudobulk_command();
std::unique_ptr<Command> inspect_command();

/// In the order of the help.
inline std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(hotspot_command());
  commands.push_back(de_command());
  commands.push_back(concordance_command());
  commands.push_back(abundance_command());
  commands.push_back(embed_command());
  commands.push_back(knn_command());
  commands.push_back(walk_command());
  commands.push_back(esnp_expression_command());
  commands.push_back(esnp_enrichment_command());
  commands.push_back(esnp_entropy_command());
  commands.push_back(esnp_overlap_command());
  commands.push_back(esnp_upset_command());
  commands.push_back(esnp_distances_command());
  commands.push_back(esnp_alleles_command());
  commands.push_back(esnp_motifs_command());
  commands.push_back(pseudobulk_command());
  commands.push_back(eqtl_command());
  commands.push_back(inspect_command());
  commands.push_back(report_command());
  commands.push_back(simulate_command());
  commands.push_back(doctor_command());
  return commands;
}

}  // namespace cellwarp::cli
