#pragma once

#include <span>
#include <string>

namespace cellwarp::cli {

/// The HDF5 library trusts the addresses in a file, so a few kinds of damage crash it. From now on,
/// a crash inside it ends the process with `status` and a message that names the `inputs`.
void report_hdf5_crashes(std::span<const std::string> inputs, int status);

}  // namespace cellwarp::cli
