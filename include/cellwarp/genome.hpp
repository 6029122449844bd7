#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cellwarp/matrix.hpp"

namespace cellwarp {

/// The spelling under which chromosome names are compared: `chr1` and `1` give `1`; `chrM`, `M`
/// and `MT` give `MT`.
std::string chromosome_key(std::string_view name);

/// Numbers the chromosomes of one file, so that another file's names can be matched to them.
class ChromosomeIndex {
 public:
  /// Returns the chromosome's number, counting from 0 in order of first appearance.
  Index add(std::string_view name);

  /// Matches by `chromosome_key`. PLINK's human codes 23 to 26 match X, Y and MT, unless this
  /// index has numbered chromosomes above 22, as other species do.
  std::optional<Index> find(std::string_view name) const;

  /// As first spelled, by number.
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, Index> numbers_;
  bool has_number_above_22_ = false;
};

/// 0-based and half-open, as in BED: the 1-based position p is inside when start < p <= end.
struct Interval {
  std::string chromosome;
  Index start = 0;
  Index end = 0;

  bool operator==(const Interval&) const = default;
};

/// Reads `chr1:100-600`, `chr1-100-600` or `chr1_100_600`, in BED coordinates.
std::optional<Interval> parse_peak_name(std::string_view name);

/// Gives `chr1:100-600`.
std::string peak_name(const Interval& interval);

/// Finds which of a set of intervals share a base with a query. They may be unsorted and nested.
class IntervalIndex {
 public:
  explicit IntervalIndex(std::span<const Interval> intervals);

  /// Positions in the indexed set, in increasing order. An empty interval overlaps nothing.
  std::vector<Index> overlapping(const Interval& query) const;

  /// Calls `visit(position, start, end)` for each interval that overlaps `start` to `end` on a
  /// chromosome, as numbered by `chromosomes()`.
  template <class Visit>
  void for_each_overlap(Index chromosome, Index start, Index end, const Visit& visit) const {
    const std::vector<Entry>& entries = entries_[chromosome];
    auto entry = std::ranges::upper_bound(entries, start, {}, &Entry::furthest_end);
    for (; start < end && entry != entries.end() && entry->start < end; ++entry) {
      if (entry->end > start) {
        visit(entry->position, entry->start, entry->end);
      }
    }
  }

  const ChromosomeIndex& chromosomes() const { return chromosomes_; }

 private:
  struct Entry {
    Index start;
    Index end;
    Index furthest_end;  ///< The largest end of this entry and all before it.
    Index position;
  };

  ChromosomeIndex chromosomes_;
  std::vector<std::vector<Entry>> entries_;
};

struct Gene {
  std::string id;
  std::string symbol;  ///< Empty if the annotation gives none.
  Interval body;
  bool minus_strand = false;

  /// The 1-based position of the transcription start site.
  Index tss() const { return minus_strand ? body.end : body.start + 1; }
};

/// True for IDs such as ENSG00000141510 and ENSMUSG00000059552.13, but not for the symbol ENSA.
bool is_ensembl_id(std::string_view name);

/// Looks genes up by ID, then by Ensembl ID without its version, then by symbol. A pseudoautosomal
/// gene that is listed on both X and Y is found on X, where aligners put its reads.
class GeneIndex {
 public:
  explicit GeneIndex(std::span<const Gene> genes);

  /// Positions of the genes that match: none, one, or several if `name` is ambiguous.
  std::span<const Index> find(std::string_view name) const;

  bool has_ensembl_ids() const { return !by_unversioned_id_.empty(); }

 private:
  using Positions = std::unordered_map<std::string, std::vector<Index>>;
  Positions by_id_;
  Positions by_unversioned_id_;
  Positions by_symbol_;
};

struct BedFile {
  std::vector<Interval> intervals;
  /// Columns 4, 5 and so on, as far as they were asked for. An absent field is empty.
  std::vector<std::vector<std::string>> extra_columns;
};

/// Reads BED or narrowPeak in file order, skipping comments, track lines and a header.
BedFile read_bed(const std::filesystem::path& path, int extra_columns = 0);

/// Reads the genes of a GTF file, or of a BED file with the ID in column 4 and the strand in
/// column 6, in file order. The format is told from the content.
std::vector<Gene> read_genes(const std::filesystem::path& path);

}  // namespace cellwarp
