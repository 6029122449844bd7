// The variant records of PLINK 2's .pgen format. Integers are little-endian, bit arrays fill from
// the lowest bit, and every array ends on a byte boundary.

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "core/arithmetic.hpp"
#include "io/genotypes/pgen.hpp"

namespace cellwarp::io {
namespace {

constexpr int has_rare_calls = 0x08;
constexpr int has_phase = 0x10;

[[noreturn]] void fail_as_malformed() {
  throw std::out_of_range("malformed .pgen record");
}

/// Value `i` of an array of `width` bits each, where `width` divides 8.
int packed_value(std::span<const std::uint8_t> bytes, Index i, int width) {
  return width == 0 ? 0 : bytes[i * width / 8] >> (i * width % 8) & ((1 << width) - 1);
}

/// The narrowest of 0, 1, 2, 4 and 8 bits that tells `values` apart.
int width_for(int values) {
  const auto bits = static_cast<unsigned>(std::bit_width(static_cast<unsigned>(values - 1)));
  return values <= 1 ? 0 : static_cast<int>(std::bit_ceil(bits));
}

template <int Width>
void unpack(std::span<const std::uint8_t> bytes, std::span<Call> out) {
  constexpr int per_byte = 8 / Width;
  static constexpr auto table = [] {
    std::array<std::array<Call, per_byte>, 256> values{};
    for (int byte = 0; byte < 256; ++byte) {
      for (int i = 0; i < per_byte; ++i) {
        values[byte][i] = byte >> (Width * i) & ((1 << Width) - 1);
      }
    }
    return values;
  }();
  const std::size_t whole = out.size() / per_byte;
  for (std::size_t i = 0; i < whole; ++i) {
    std::memcpy(&out[per_byte * i], table[bytes[i]].data(), per_byte);
  }
  for (std::size_t i = per_byte * whole; i < out.size(); ++i) {
    out[i] = table[bytes[whole]][i % per_byte];
  }
}

}  // namespace

class PgenDecoder::Cursor {
 public:
  explicit Cursor(std::span<const std::uint8_t> bytes) : rest_(bytes) {}

  std::span<const std::uint8_t> take(Index bytes) {
    if (bytes > std::ssize(rest_)) {
      fail_as_malformed();
    }
    const std::span<const std::uint8_t> taken = rest_.first(bytes);
    rest_ = rest_.subspan(bytes);
    return taken;
  }

  std::span<const std::uint8_t> take_bits(Index bits) { return take(ceil_div(bits, 8)); }

  /// Seven bits in each byte; a set high bit means that more follow.
  Index take_varint() {
    Index value = 0;
    for (int shift = 0; shift < 35; shift += 7) {
      const std::uint8_t byte = take(1)[0];
      value |= Index{byte & 0x7f} << shift;
      if (byte < 0x80) {
        return value;
      }
    }
    fail_as_malformed();
  }

  /// The first bit says whether the others are phases, or flags for the calls that have one.
  void skip_phase(Index heterozygotes) {
    const std::span<const std::uint8_t> flags = take_bits(1 + heterozygotes);
    if ((flags[0] & 1) == 0) {
      return;
    }
    Index phased = -1;
    for (const std::uint8_t byte : flags) {
      phased += std::popcount(byte);
    }
    take_bits(phased);
  }

 private:
  std::span<const std::uint8_t> rest_;
};

void PgenRecord::calls_of(int allele, std::span<Call> out) const {
  std::ranges::transform(calls, out.begin(), [=](Call call) {
    return allele == 1 || call == missing_call ? call : Call{0};
  });
  for (const RareCall& rare : rare_calls) {
    out[rare.sample] =
        (rare.first_allele == allele ? 1 : 0) + (rare.second_allele == allele ? 1 : 0);
  }
}

/// Fills `listed_`. With `calls`, the list has values, which replace those samples' calls.
void PgenDecoder::read_difference_list(Cursor& cursor, std::span<Call> calls) {
  constexpr Index group_size = 64;
  const Index count = cursor.take_varint();
  if (count > samples_) {
    fail_as_malformed();
  }
  listed_.resize(count);
  if (count == 0) {
    return;
  }

  const Index groups = ceil_div(count, group_size);
  const Index number_bytes = ceil_div(std::bit_width(static_cast<std::uint64_t>(samples_)), 8);
  const std::span<const std::uint8_t> first_samples = cursor.take(groups * number_bytes);
  cursor.take(groups - 1);  // The groups' sizes, for readers that skip.
  const std::span<const std::uint8_t> values = cursor.take_bits(calls.empty() ? 0 : 2 * count);

  Index sample = 0;
  for (Index i = 0; i < count; ++i) {
    if (i % group_size == 0) {
      sample = 0;
      std::memcpy(&sample, &first_samples[i / group_size * number_bytes], number_bytes);
    } else {
      sample += cursor.take_varint();
    }
    if (sample >= samples_) {
      fail_as_malformed();
    }
    listed_[i] = sample;
    if (!calls.empty()) {
      calls[sample] = packed_value(values, i, 2);
    }
  }
}

void PgenDecoder::read_calls(Cursor& cursor, int type, std::vector<Call>& calls) {
  enum Layout {
    packed = 0,
    two_common = 1,
    like_reference = 2,
    like_reference_swapped = 3,
    unused = 5
  };
  const int layout = type & 7;
  const bool is_relative = layout == like_reference || layout == like_reference_swapped;
  if (layout == unused || (is_relative && reference_calls_.empty())) {
    fail_as_malformed();
  }

  calls.resize(samples_);
  if (layout == packed) {
    unpack<2>(cursor.take_bits(2 * samples_), calls);
  } else if (layout == two_common) {
    const std::uint8_t pair = cursor.take(1)[0];
    const Call low = pair >> 2 & 3;
    const Call high = (low + pair) & 3;
    unpack<1>(cursor.take_bits(samples_), calls);
    for (Call& call : calls) {
      call = call != 0 ? high : low;
    }
  } else if (is_relative) {
    calls = reference_calls_;
  } else {
    std::ranges::fill(calls, layout & 3);
  }
  if (layout != packed) {
    read_difference_list(cursor, calls);
  }
  if (layout == like_reference_swapped) {
    for (Call& call : calls) {
      call = (call & 1) != 0 ? call : call ^ 2;
    }
  }
  if (!is_relative) {
    reference_calls_ = calls;
  }
}

/// Lists those of the samples with call `category` who carry a later ALT allele.
void PgenDecoder::read_rare_samples(Cursor& cursor, int layout, std::span<const Call> calls,
                                    Call category) {
  enum Layout { bit_for_each = 0, list = 1, none = 15 };
  listed_.clear();
  if (layout == list) {
    read_difference_list(cursor, {});
  } else if (layout == bit_for_each) {
    const std::span<const std::uint8_t> bits =
        cursor.take_bits(std::ranges::count(calls, category));
    for (Index sample = 0, seen = 0; sample < samples_; ++sample) {
      if (calls[sample] == category && packed_value(bits, seen++, 1) != 0) {
        listed_.push_back(sample);
      }
    }
  } else if (layout != none) {
    fail_as_malformed();
  }
}

void PgenDecoder::read_rare_calls(Cursor& cursor, int alt_alleles, PgenRecord& record) {
  constexpr int max_alt_alleles = 255;
  if (alt_alleles < 2 || alt_alleles > max_alt_alleles) {
    fail_as_malformed();
  }
  const std::uint8_t layouts = cursor.take(1)[0];

  read_rare_samples(cursor, layouts & 15, record.calls, 1);
  const int single_width = width_for(alt_alleles - 1);
  const std::span<const std::uint8_t> singles =
      cursor.take_bits(single_width * std::ssize(listed_));
  for (Index i = 0; i < std::ssize(listed_); ++i) {
    record.rare_calls.push_back({listed_[i], 0, 2 + packed_value(singles, i, single_width)});
  }

  // With two ALT alleles the second of a pair can only be ALT 2, and is not stored.
  read_rare_samples(cursor, layouts >> 4, record.calls, 2);
  const int width = width_for(alt_alleles);
  const int stored = alt_alleles == 2 ? 1 : 2;
  const std::span<const std::uint8_t> pairs =
      cursor.take_bits(stored * width * std::ssize(listed_));
  for (Index i = 0; i < std::ssize(listed_); ++i) {
    const int second = stored == 1 ? 2 : 1 + packed_value(pairs, 2 * i + 1, width);
    record.rare_calls.push_back({listed_[i], 1 + packed_value(pairs, stored * i, width), second});
  }
}

void PgenDecoder::read_dosages(Cursor& cursor, int layout, PgenRecord& record) {
  enum Layout { list = 1, everyone = 2 };
  constexpr int steps_per_allele = 16384;
  constexpr int missing = 65535;
  if (layout == list) {
    read_difference_list(cursor, {});
  } else {
    const std::span<const std::uint8_t> bits = cursor.take_bits(layout == everyone ? 0 : samples_);
    listed_.resize(samples_);
    Index count = 0;
    for (Index sample = 0; sample < samples_; ++sample) {
      listed_[count] = sample;
      count += layout == everyone ? 1 : packed_value(bits, sample, 1);
    }
    listed_.resize(count);
  }

  record.dosages.resize(samples_);
  std::ranges::transform(record.calls, record.dosages.begin(),
                         [](Call call) { return to_dosage(call); });
  const std::span<const std::uint8_t> values = cursor.take(2 * std::ssize(listed_));
  for (std::size_t i = 0; i < listed_.size(); ++i) {
    const int steps = values[2 * i] | values[2 * i + 1] << 8;
    if (steps > 2 * steps_per_allele && steps != missing) {
      fail_as_malformed();
    }
    record.dosages[listed_[i]] =
        steps == missing ? missing_dosage : steps * (dosage_per_allele / steps_per_allele);
  }
}

void PgenDecoder::decode(std::span<const std::uint8_t> bytes, int type, int alt_alleles,
                         PgenRecord& record) {
  Cursor cursor(bytes);
  record.dosages.clear();
  record.rare_calls.clear();
  read_calls(cursor, type, record.calls);
  if ((type & has_rare_calls) != 0) {
    read_rare_calls(cursor, alt_alleles, record);
  }

  const int dosage_layout = type >> 5 & 3;
  if (dosage_layout == 0) {
    return;
  }
  if ((type & has_rare_calls) != 0) {
    fail_as_malformed();
  }
  if ((type & has_phase) != 0) {
    cursor.skip_phase(std::ranges::count(record.calls, 1));
  }
  read_dosages(cursor, dosage_layout, record);
}

}  // namespace cellwarp::io
