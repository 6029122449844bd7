#include <algorithm>

#include "cellwarp/motifs.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/line_reader.hpp"

namespace cellwarp {
namespace {

std::string to_upper(std::string text) {
  std::ranges::transform(text, text.begin(), [](char c) {
    return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  });
  return text;
}

bool is_plain(const std::string& allele) {
  return !allele.empty() && allele.find_first_not_of("ACGTacgt") == std::string::npos;
}

/// The stretch of genome around one variant, filled in as the file goes by.
struct Window {
  Index region;
  Index start;
  Index end;
  std::string bases;
  bool has_chromosome = false;
};

/// `windows` holds those of each chromosome of `wanted`, by rising start. Returns the file's names.
std::vector<std::string> fill_windows(const Context& context, const std::filesystem::path& fasta,
                                      const ChromosomeIndex& wanted,
                                      std::vector<std::vector<Window>>& windows) {
  io::LineReader lines(fasta, context.threads());
  std::vector<std::string> names;
  std::span<Window> open;
  Index position = 0;
  for (std::string_view line; lines.next(line);) {
    line = trim(line);
    if (line.starts_with('>')) {
      context.throw_if_cancelled();
      line.remove_prefix(1);
      const std::optional<Index> chromosome = wanted.find(names.emplace_back(take_word(line)));
      open = chromosome && !windows[*chromosome].front().has_chromosome
                 ? std::span(windows[*chromosome])
                 : std::span<Window>();
      std::ranges::for_each(open, [](Window& window) { window.has_chromosome = true; });
      position = 0;
      continue;
    }
    if (names.empty() && !line.empty()) {
      lines.fail("a FASTA file starts with '>' and the name of a chromosome");
    }
    const Index line_end = position + std::ssize(line);
    for (auto window = open.begin(); window != open.end() && window->start < line_end; ++window) {
      if (const Index from = std::max(window->start, position); from < window->end) {
        window->bases += line.substr(from - position, window->end - from);
      }
    }
    while (!open.empty() && open.front().end <= line_end) {
      open = open.subspan(1);
    }
    position = line_end;
  }
  return names;
}

VariantSequence to_sequence(const std::filesystem::path& fasta, const Region& region,
                            const Window& window, Index flank) {
  const std::string bases = to_upper(window.bases);
  const Index offset = std::min(region.interval.start - window.start, std::ssize(bases));
  const std::string_view from_variant = std::string_view(bases).substr(offset);
  VariantSequence sequence{window.region, bases.substr(0, offset),
                           to_upper(region.reference_allele), to_upper(region.alternative_allele)};
  if (!region.alleles_follow_genome && !from_variant.starts_with(sequence.reference)) {
    std::swap(sequence.reference, sequence.alternative);
  }
  if (!from_variant.starts_with(sequence.reference)) {
    const std::string_view cause =
        from_variant.starts_with(sequence.alternative)
            ? "the alleles are swapped; if either may be the genome's, call the columns "
              "effect_allele and other_allele"
            : "the position is 0-based";
    fail_input(
        "{} has {} at {}:{}, but {} has the reference allele {} and the alternative {}. The two "
        "are probably of different genome builds, or {}",
        fasta.string(),
        from_variant.empty() ? "no base" : from_variant.substr(0, sequence.reference.size()),
        region.interval.chromosome, region.interval.start + 1, in_quotes(region.name),
        region.reference_allele, region.alternative_allele, cause);
  }
  sequence.after = from_variant.substr(sequence.reference.size(), flank);
  return sequence;
}

}  // namespace

std::vector<VariantSequence> read_variant_sequences(const Context& context,
                                                    const std::filesystem::path& fasta,
                                                    std::span<const Region> regions, Index flank) {
  const Stage stage(context, "read");
  ChromosomeIndex chromosomes;
  std::vector<std::vector<Window>> windows;
  for (Index i = 0; i < std::ssize(regions); ++i) {
    const Region& region = regions[i];
    if (!is_plain(region.reference_allele) || !is_plain(region.alternative_allele)) {
      context.count_dropped("regions_without_plain_alleles", 1);
      continue;
    }
    const Index chromosome = chromosomes.add(region.interval.chromosome);
    const Index longest =
        std::max(std::ssize(region.reference_allele), std::ssize(region.alternative_allele));
    windows.resize(chromosomes.names().size());
    windows[chromosome].push_back({i, std::max<Index>(0, region.interval.start - flank),
                                   region.interval.start + longest + flank});
  }
  if (windows.empty()) {
    fail_input(
        "no region has two alleles of A, C, G and T; give --regions as a VCF, or as a table with "
        "ref and alt");
  }
  for (std::vector<Window>& of_chromosome : windows) {
    std::ranges::stable_sort(of_chromosome, {}, &Window::start);
  }
  const std::vector<std::string> names = fill_windows(context, fasta, chromosomes, windows);

  std::vector<VariantSequence> sequences;
  for (const std::vector<Window>& of_chromosome : windows) {
    for (const Window& window : of_chromosome) {
      if (window.has_chromosome) {
        sequences.push_back(to_sequence(fasta, regions[window.region], window, flank));
      } else {
        context.count_dropped("regions_not_in_fasta", 1);
      }
    }
  }
  if (sequences.empty()) {
    fail_input(
        "{} shares no chromosome with the variants: it has {}, they are on {}. Use the genome that "
        "they were called on",
        fasta.string(), list_some(names, 4), list_some(chromosomes.names(), 4));
  }
  std::ranges::sort(sequences, {}, &VariantSequence::region);
  return sequences;
}

}  // namespace cellwarp
