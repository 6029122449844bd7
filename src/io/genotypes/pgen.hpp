#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/calls.hpp"
#include "core/file.hpp"
#include "io/line_reader.hpp"

namespace cellwarp::io {

/// One variant of a .pgen file. Calls and dosages count all ALT alleles together.
struct PgenRecord {
  /// A sample that carries an ALT allele other than the first. Alleles are numbered from REF = 0.
  struct RareCall {
    Index sample;
    int first_allele;
    int second_allele;
  };

  std::vector<Call> calls;
  /// Empty if the record has none.
  std::vector<Dosage> dosages;
  std::vector<RareCall> rare_calls;

  /// The copies of one ALT allele, from 1.
  void calls_of(int allele, std::span<Call> out) const;
};

/// Decodes the records of one file, in order. Throws std::out_of_range for a malformed one.
class PgenDecoder {
 public:
  explicit PgenDecoder(Index samples) : samples_(samples) {}

  void decode(std::span<const std::uint8_t> bytes, int type, int alt_alleles, PgenRecord& record);

 private:
  class Cursor;

  void read_difference_list(Cursor& cursor, std::span<Call> calls);
  void read_calls(Cursor& cursor, int type, std::vector<Call>& calls);
  void read_rare_samples(Cursor& cursor, int layout, std::span<const Call> calls, Call category);
  void read_rare_calls(Cursor& cursor, int alt_alleles, PgenRecord& record);
  void read_dosages(Cursor& cursor, int layout, PgenRecord& record);

  Index samples_;
  /// The latest calls that were not stored as differences from others.
  std::vector<Call> reference_calls_;
  /// The samples of the list last read.
  std::vector<Index> listed_;
};

/// True for PLINK 2's own storage modes.
bool is_pgen(const std::filesystem::path& path);

/// A .pgen file with its .pvar (or .pvar.zst, or .bim) and .psam (or .fam), one variant at a time.
class Plink2Set {
 public:
  /// The fields of a row of the .pvar file, valid until `next`.
  struct Site {
    std::string_view chromosome;
    Index position = 0;
    std::string_view id;
    /// REF, then each ALT.
    std::vector<std::string_view> alleles;
    bool passed_filter = true;
    std::string_view info;
  };

  explicit Plink2Set(const std::filesystem::path& path);

  const std::vector<std::string>& samples() const { return samples_; }
  bool next();
  const Site& site() const { return site_; }
  const PgenRecord& record() const { return record_; }

 private:
  /// Columns are numbered CHROM, POS, ID, REF, ALT, FILTER, INFO, and then any other.
  static constexpr Index other_column = 7;

  void read_block_header();
  bool next_site();
  void set_site_columns(std::string_view header);
  std::span<const std::uint8_t> next_bytes(Index count);
  [[noreturn]] void fail_as_corrupt() const;

  std::filesystem::path path_;
  File file_;
  Index file_bytes_;
  std::vector<std::string> samples_;
  LineReader sites_;
  std::vector<Index> site_columns_;
  Site site_;

  Index variants_ = 0;
  Index variants_read_ = 0;
  std::uint8_t control_ = 0;
  Index next_block_header_ = 0;
  std::vector<std::uint8_t> block_header_;
  Index block_variants_ = 0;

  Index position_ = 0;
  Index buffer_position_ = 0;
  Array<std::uint8_t> buffer_;
  PgenDecoder decoder_;
  PgenRecord record_;
};

}  // namespace cellwarp::io
