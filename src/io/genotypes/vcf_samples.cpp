#include "io/genotypes/vcf_samples.hpp"

#include <fmt/core.h>

#include <cstring>
#include <type_traits>

#include "core/text.hpp"
#include "io/genotypes/vcf_rules.hpp"

namespace cellwarp::io {
namespace {

/// Decodes a line whose every sample is just two of the alleles 0 and 1, as most phased panels are.
/// Returns false, with `calls` undefined, for any other line.
bool parse_simple_calls(const SampleColumns& columns, std::span<Call> calls) {
  if (columns.gt_field != 0 || columns.alternates != 1 ||
      columns.text.size() != 4 * calls.size() - 1) {
    return false;
  }
  constexpr std::uint32_t allele_bits = 0x00010001;
  constexpr std::uint32_t unphased = '0' | '/' << 8 | '0' << 16 | '\t' << 24;
  constexpr std::uint32_t phased = '0' | '|' << 8 | '0' << 16 | '\t' << 24;
  const auto decode = [](std::uint32_t word, std::uint32_t& unusual) {
    const std::uint32_t frame = word & ~allele_bits;
    unusual |= static_cast<std::uint32_t>((frame != unphased) & (frame != phased));
    return static_cast<Call>((word & 1) + (word >> 16 & 1));
  };

  const char* text = columns.text.data();
  Call* target = calls.data();
  const Index last = std::ssize(calls) - 1;
  std::uint32_t unusual = 0;
#pragma omp simd reduction(| : unusual)
  for (Index sample = 0; sample < last; ++sample) {
    using UnalignedWord [[gnu::aligned(1), gnu::may_alias]] = std::uint32_t;
    target[sample] = decode(reinterpret_cast<const UnalignedWord*>(text)[sample], unusual);
  }
  std::uint32_t word = '\t' << 24;
  std::memcpy(&word, text + 4 * last, 3);
  target[last] = decode(word, unusual);
  return unusual == 0;
}

/// Walks the sample columns of one line.
class SampleParser {
 public:
  explicit SampleParser(const SampleColumns& columns)
      : columns_(columns), next_(columns.text.data()), end_(next_ + columns.text.size()) {}

  template <class Code>
  std::optional<SampleFault> parse(std::span<Code> codes) {
    const Index samples = std::ssize(codes);
    const int last_field = std::max(columns_.gt_field, columns_.ds_field);
    for (Index sample = 0; sample < samples; ++sample) {
      if (sample > 0 && !take('\t')) {
        return SampleFault{-1, fmt::format("it has {} of the {} samples in the header. The file "
                                           "may be truncated",
                                           sample, samples)};
      }
      const char* start = next_;
      AlleleCount count;
      Dosage dosage = missing_dosage;
      for (int field = 0; field <= last_field && (field == 0 || take(':')); ++field) {
        if (field == columns_.gt_field && !read_gt(count)) {
          return fault(sample, start, "GT must be this record's allele numbers, or '.'");
        }
        if (field == columns_.ds_field && !read_ds(dosage)) {
          return fault(sample, start, "DS must be one number from 0 to 2 for each ALT, or '.'");
        }
        skip_field();
      }
      skip_sample();
      if constexpr (std::is_same_v<Code, Call>) {
        codes[sample] = count.call();
      } else {
        codes[sample] = count.dosage(dosage);
      }
    }
    if (!trim({next_, end_}).empty()) {
      return SampleFault{-1, fmt::format("it has more than the {} samples in the header", samples)};
    }
    return std::nullopt;
  }

 private:
  char peek() const { return next_ < end_ ? *next_ : '\t'; }
  bool at_field_end() const { return peek() == '\t' || peek() == ':'; }

  bool take(char wanted) {
    const bool found = next_ < end_ && *next_ == wanted;
    next_ += found ? 1 : 0;
    return found;
  }

  void skip_field() {
    while (!at_field_end()) {
      ++next_;
    }
  }

  void skip_sample() {
    if (peek() != '\t') {
      const void* tab = std::memchr(next_, '\t', end_ - next_);
      next_ = tab == nullptr ? end_ : static_cast<const char*>(tab);
    }
  }

  bool take_phase() { return take('|') || take('/'); }

  bool read_gt(AlleleCount& count) {
    take_phase();
    do {
      ++count.ploidy;
      if (is_digit(peek())) {
        int allele = *next_++ - '0';
        while (is_digit(peek()) && allele <= columns_.alternates) {
          allele = 10 * allele + (*next_++ - '0');
        }
        if (allele > columns_.alternates) {
          return false;
        }
        count.copies += allele == columns_.allele ? 1 : 0;
      } else if (take('.')) {
        count.incomplete = true;
      } else {
        return false;
      }
    } while (take_phase());
    return at_field_end();
  }

  bool at_value_end() const { return at_field_end() || peek() == ','; }

  void skip_value() {
    while (!at_value_end()) {
      ++next_;
    }
  }

  bool read_ds(Dosage& dosage) {
    for (int allele = 1; allele < columns_.allele; ++allele) {
      skip_value();
      if (!take(',')) {
        return true;
      }
    }
    const char* start = next_;
    if (read_plain_decimal(dosage)) {
      return true;
    }
    skip_value();
    const std::string_view text(start, next_);
    const std::optional<double> value = parse_double(text);
    if (text == "." || (value && std::isnan(*value))) {
      return true;
    }
    const std::optional<Dosage> checked = value ? checked_dosage(*value) : std::nullopt;
    dosage = checked.value_or(missing_dosage);
    return checked.has_value();
  }

  /// The usual form: 0, 1 or 2, perhaps with up to six decimals.
  bool read_plain_decimal(Dosage& dosage) {
    constexpr Dosage place_values[] = {25'600'000, 2'560'000, 256'000, 25'600, 2'560, 256};
    static_assert(10 * place_values[0] == dosage_per_allele);
    if (peek() < '0' || peek() > '2') {
      return false;
    }
    Dosage value = (*next_++ - '0') * dosage_per_allele;
    if (take('.')) {
      for (int place = 0; place < 6 && is_digit(peek()); ++place) {
        value += (*next_++ - '0') * place_values[place];
      }
    }
    if (!at_value_end() || value > 2 * dosage_per_allele) {
      return false;
    }
    dosage = value;
    return true;
  }

  SampleFault fault(Index sample, const char* start, std::string_view rule) {
    skip_sample();
    return {sample, fmt::format("cannot read {}: {}", in_quotes({start, next_}), rule)};
  }

  const SampleColumns columns_;
  const char* next_;
  const char* const end_;
};

}  // namespace

std::optional<SampleFault> parse_samples(const SampleColumns& columns, std::span<Call> calls) {
  return parse_simple_calls(columns, calls) ? std::nullopt : SampleParser(columns).parse(calls);
}

std::optional<SampleFault> parse_samples(const SampleColumns& columns, std::span<Dosage> dosages) {
  return SampleParser(columns).parse(dosages);
}

}  // namespace cellwarp::io
