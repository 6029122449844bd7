#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

#include "cellwarp/context.hpp"

namespace cellwarp::io {

/// One row of a fragments file, in BED coordinates. The cut sites are `start` and `end - 1`.
struct Fragment {
  std::string_view chromosome;
  Index start = 0;
  Index end = 0;
  std::string_view barcode;
  /// The read support and the strand, where the file has them.
  std::string_view further_fields;
};

/// True for a name that holds a run of at least 12 bases.
bool looks_like_barcode(std::string_view name);

/// True if the first row has a chromosome, a start, an end and a cell barcode, and then at most a
/// read count and a strand. Only the barcode's form tells such a file from BED.
bool is_fragments_file(const std::filesystem::path& path, bool any_barcode = false);

/// Parses the file a few megabytes at a time. `visit(fragments, part)` runs on all threads for
/// parts 0 to `context.threads() - 1` of those, and `finish_round()` after them.
void scan_fragments(const Context& context, const std::filesystem::path& path,
                    const std::function<void(std::span<const Fragment>, Index)>& visit,
                    const std::function<void()>& finish_round);

}  // namespace cellwarp::io
