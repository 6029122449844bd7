// The header of a .pgen file, and the two text files that go with it.

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/genotypes/pgen.hpp"

namespace cellwarp::io {
namespace {

namespace fs = std::filesystem;

constexpr char variable_width_mode = 0x10;
constexpr Index fixed_header_bytes = 12;
constexpr Index block_length = 65536;

fs::path find_companion(const fs::path& pgen, std::initializer_list<const char*> extensions) {
  for (const char* extension : extensions) {
    fs::path path = fs::path(pgen).replace_extension(extension);
    if (std::error_code ignored; fs::exists(path, ignored)) {
      return path;
    }
  }
  fail_input("{} needs the file {} beside it", pgen.string(),
             fs::path(pgen).replace_extension(*extensions.begin()).string());
}

/// Without a header, the file is laid out as a .fam.
std::vector<std::string> read_samples(const fs::path& path) {
  LineReader lines(path);
  std::vector<std::string> samples;
  bool starts_with_family = true;
  for (std::string_view line; lines.next(line);) {
    if (line.starts_with("#IID")) {
      starts_with_family = false;
    }
    if (line.starts_with('#') || trim(line).empty()) {
      continue;
    }
    if (starts_with_family) {
      take_word(line);
    }
    if (samples.emplace_back(take_word(line)).empty()) {
      lines.fail("expected a family ID and a sample ID");
    }
  }
  return samples;
}

Index little_endian(const void* bytes, Index count) {
  Index value = 0;
  std::memcpy(&value, bytes, count);
  return value;
}

/// The control byte says how each block's header lists its records.
struct BlockLayout {
  Index variants;
  std::uint8_t control;

  bool has_wide_types() const { return (control & 4) != 0; }
  Index length_bytes() const { return (control & 3) + 1; }
  Index lengths_start() const { return has_wide_types() ? variants : ceil_div(variants, 2); }
  Index size() const {
    const Index allele_count_bytes = control >> 4 & 3;
    const Index flag_bytes = control >> 6 == 3 ? ceil_div(variants, 8) : 0;
    return lengths_start() + variants * (length_bytes() + allele_count_bytes) + flag_bytes;
  }
};

}  // namespace

bool is_pgen(const fs::path& path) {
  const std::string start = File::open(path).read_start(3);
  return start.size() == 3 && start.starts_with("\x6c\x1b") && start[2] != 0 && start[2] != 1;
}

Plink2Set::Plink2Set(const fs::path& path)
    : path_(path),
      file_(File::open(path)),
      file_bytes_(file_.size()),
      samples_(read_samples(find_companion(path, {".psam", ".fam"}))),
      sites_(find_companion(path, {".pvar", ".pvar.zst", ".pvar.gz", ".bim"})),
      decoder_(std::ssize(samples_)) {
  const std::string header = file_.read_start(fixed_header_bytes);
  if (std::ssize(header) < fixed_header_bytes) {
    fail_as_corrupt();
  }
  control_ = static_cast<std::uint8_t>(header[11]);
  if (header[2] != variable_width_mode || (control_ & 8) != 0) {
    fail_input(
        "{} uses the storage mode {:#04x}, which is not supported. Rewrite it with plink2 "
        "--make-pgen",
        path.string(), static_cast<std::uint8_t>(header[2]));
  }
  variants_ = little_endian(&header[3], 4);
  if (const Index samples = little_endian(&header[7], 4);
      samples != std::ssize(samples_) || samples == 0) {
    fail_input("{} has {} samples, but its .psam lists {}. Check that the files belong together",
               path.string(), samples, samples_.size());
  }
  next_block_header_ =
      fixed_header_bytes + ceil_div(variants_, block_length) * Index{sizeof(Index)};
  // Until a header line says otherwise, the columns are those of a .bim.
  set_site_columns("CHROM ID CM POS ALT REF");
}

void Plink2Set::fail_as_corrupt() const {
  fail_input(
      "{} is truncated or corrupt at variant {}, or has dosages of several ALT alleles. Copy it "
      "again, or split such variants with plink2 --make-pgen multiallelics=-",
      path_.string(), variants_read_ + 1);
}

void Plink2Set::read_block_header() {
  block_variants_ = std::min(block_length, variants_ - variants_read_);
  block_header_.resize(BlockLayout{block_variants_, control_}.size());
  file_.read_at(next_block_header_, block_header_.data(), std::ssize(block_header_));
  next_block_header_ += std::ssize(block_header_);
  file_.read_at(fixed_header_bytes + variants_read_ / block_length * Index{sizeof position_},
                &position_, sizeof position_);
}

std::span<const std::uint8_t> Plink2Set::next_bytes(Index count) {
  constexpr Index read_ahead = Index{1} << 18;
  if (position_ < 0 || count > file_bytes_ - position_) {
    fail_as_corrupt();
  }
  if (position_ < buffer_position_ || position_ + count > buffer_position_ + std::ssize(buffer_)) {
    buffer_position_ = position_;
    buffer_.resize(std::min(std::max(count, read_ahead), file_bytes_ - position_));
    file_.read_at(position_, buffer_.data(), std::ssize(buffer_));
  }
  position_ += count;
  return std::span(buffer_).subspan(position_ - count - buffer_position_, count);
}

void Plink2Set::set_site_columns(std::string_view header) {
  const std::vector<std::string> names = {"CHROM", "POS", "ID", "REF", "ALT", "FILTER", "INFO"};
  site_columns_.clear();
  for (std::string_view word = take_word(header); !word.empty() && word != "FORMAT";
       word = take_word(header)) {
    site_columns_.push_back(find_name(names, word).value_or(other_column));
  }
}

bool Plink2Set::next_site() {
  std::string_view line;
  do {
    if (!sites_.next(line)) {
      return false;
    }
    if (line.starts_with("#CHROM")) {
      set_site_columns(line);
    }
  } while (line.starts_with('#') || trim(line).empty());

  std::array<std::string_view, other_column + 1> fields;
  for (const Index column : site_columns_) {
    fields[column] = take_word(line);
  }
  const auto [chromosome, position_text, id, ref, alt, filter, info, other] = fields;
  const std::optional<Index> position = parse_integer(position_text);
  if (!position || ref.empty() || alt.empty()) {
    sites_.fail(
        "expected a chromosome, a position, an ID and the alleles. The file may be truncated");
  }

  site_.chromosome = chromosome;
  site_.position = *position;
  site_.id = id.empty() ? "." : id;
  site_.passed_filter = filter.empty() || filter == "." || filter == "PASS";
  site_.info = info;
  site_.alleles.assign(1, ref);
  for (std::string_view rest = alt; !rest.empty();) {
    site_.alleles.push_back(take_until(rest, ','));
  }
  return true;
}

bool Plink2Set::next() {
  const bool has_site = next_site();
  if (has_site != (variants_read_ < variants_)) {
    fail_input(
        "{} has {} variants, but {} lists {}. Check that the files are whole and belong together",
        path_.string(), variants_, sites_.path().string(), has_site ? "more" : "fewer");
  }
  if (!has_site) {
    return false;
  }

  const Index i = variants_read_ % block_length;
  if (i == 0) {
    read_block_header();
  }
  const BlockLayout layout{block_variants_, control_};
  const int type =
      layout.has_wide_types() ? block_header_[i] : block_header_[i / 2] >> (i % 2 * 4) & 15;
  const Index length = little_endian(
      &block_header_[layout.lengths_start() + i * layout.length_bytes()], layout.length_bytes());
  try {
    decoder_.decode(next_bytes(length), type, static_cast<int>(site_.alleles.size()) - 1, record_);
  } catch (const std::out_of_range&) {
    fail_as_corrupt();
  }
  ++variants_read_;
  return true;
}

}  // namespace cellwarp::io
