#pragma once

#include <cstddef>

#include "cellwarp/matrix.hpp"

namespace cellwarp::io {

/// Each function below may touch this many bytes of `out`, and returns the end of its text.
constexpr std::size_t max_number_bytes = 32;

/// As printf's `%.7g`, at a tenth of its cost, except that whole numbers below 1e15 keep all their
/// digits, NaN is `NA` and infinity is `Inf`. An exact tie in the eighth digit may round either
/// way.
char* format_number(char* out, double value);

/// The shortest text that reads back as `value`.
char* format_exact(char* out, double value);

char* format_integer(char* out, Index value);

}  // namespace cellwarp::io
