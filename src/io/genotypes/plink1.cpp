#include <array>
#include <cstring>

#include "core/fail.hpp"
#include "core/file.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "io/genotypes/genotype_file.hpp"
#include "io/line_reader.hpp"

namespace cellwarp::io {
namespace {

constexpr Index header_bytes = 3;
using SixWords = std::array<std::string_view, 6>;

/// The four calls in each byte, as copies of A1.
constexpr std::array<std::array<Call, 4>, 256> calls_of_byte = [] {
  constexpr Call call_of_code[] = {2, missing_call, 1, 0};
  std::array<std::array<Call, 4>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int i = 0; i < 4; ++i) {
      table[byte][i] = call_of_code[byte >> (2 * i) & 3];
    }
  }
  return table;
}();

void decode_calls(const std::uint8_t* bytes, std::span<Call> calls) {
  const std::size_t whole = calls.size() / 4;
  for (std::size_t i = 0; i < whole; ++i) {
    std::memcpy(&calls[4 * i], calls_of_byte[bytes[i]].data(), 4);
  }
  for (std::size_t i = 4 * whole; i < calls.size(); ++i) {
    calls[i] = calls_of_byte[bytes[whole]][i % 4];
  }
}

/// The next line of a .bim or .fam file that is not blank.
bool next_words(LineReader& lines, SixWords& words) {
  std::string_view line;
  do {
    if (!lines.next(line)) {
      return false;
    }
  } while (trim(line).empty());
  for (std::string_view& word : words) {
    word = take_word(line);
  }
  if (words.back().empty()) {
    lines.fail("expected six columns, parted by spaces or tabs. The file may be truncated");
  }
  return true;
}

std::filesystem::path companion(std::filesystem::path path, const char* extension) {
  return path.replace_extension(extension);
}

class Plink1File final : public GenotypeFile {
 public:
  Plink1File(const Context& context, const std::filesystem::path& path)
      : context_(context), path_(path), bed_(File::open(path)), bim_(companion(path, ".bim")) {
    if (bed_.read_start(header_bytes) != "\x6c\x1b\x01") {
      fail_input("{} is in PLINK's old sample-major layout. Convert it with plink2 --make-bed",
                 path.string());
    }
    LineReader fam(companion(path, ".fam"));
    for (SixWords words; next_words(fam, words);) {
      samples_.emplace_back(words[1]);
    }
    row_bytes_ = std::max<Index>(1, ceil_div(std::ssize(samples_), 4));
    if ((bed_.size() - header_bytes) % row_bytes_ != 0) {
      fail_as_mismatched();
    }
    rows_ = (bed_.size() - header_bytes) / row_bytes_;
    has_next_ = next_words(bim_, next_words_);
  }

  const std::vector<std::string>& samples() const override { return samples_; }

  bool next(GenotypeBlock& block, GenotypeReport& report) override {
    if (has_next_) {
      read_variants(block);
    }
    const Index count = std::ssize(block.variants);
    if (has_next_ ? rows_read_ + count >= rows_ : rows_read_ + count != rows_) {
      fail_as_mismatched();
    }
    block.calls = Matrix<Call>(count, std::ssize(samples_));
    parallel_ranges(context_, count, 256, [&](Index begin, Index end, int) {
      Array<std::uint8_t> bytes((end - begin) * row_bytes_);
      bed_.read_at(header_bytes + (rows_read_ + begin) * row_bytes_, bytes.data(),
                   std::ssize(bytes));
      for (Index row = begin; row < end; ++row) {
        decode_calls(&bytes[(row - begin) * row_bytes_], block.calls.row(row));
      }
    });
    rows_read_ += count;
    report.records += count;
    return count > 0;
  }

 private:
  [[noreturn]] void fail_as_mismatched() const {
    fail_input(
        "{} has {} bytes, which does not fit the {} samples of its .fam and the variants of its "
        ".bim. One of the three is truncated or belongs to another set",
        path_.string(), bed_.size(), samples_.size());
  }

  void read_variants(GenotypeBlock& block) {
    const Index limit = variants_per_block(std::ssize(samples_));
    block.chromosome = next_words_[0];
    block.variants.reserve(limit);
    while (has_next_ && next_words_[0] == block.chromosome && std::ssize(block.variants) < limit) {
      const std::optional<Index> position = parse_integer(next_words_[3]);
      if (!position) {
        bim_.fail(fmt::format("column 4 is {}, not a position", in_quotes(next_words_[3])));
      }
      Variant& variant = block.variants.emplace_back();
      variant.position = *position;
      variant.effect_allele = next_words_[4];
      variant.other_allele = next_words_[5];
      variant.id = next_words_[1] == "." ? name_by_position(block.chromosome, variant)
                                         : std::string(next_words_[1]);
      has_next_ = next_words(bim_, next_words_);
    }
  }

  const Context& context_;
  std::filesystem::path path_;
  File bed_;
  LineReader bim_;
  std::vector<std::string> samples_;
  Index row_bytes_ = 0;
  Index rows_ = 0;
  Index rows_read_ = 0;
  bool has_next_ = false;
  SixWords next_words_;
};

}  // namespace

std::unique_ptr<GenotypeFile> open_plink1(const Context& context,
                                          const std::filesystem::path& path) {
  return std::make_unique<Plink1File>(context, path);
}

}  // namespace cellwarp::io
