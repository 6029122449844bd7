#pragma once

#include <htslib/hfile.h>
#include <htslib/hts_log.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "io/line_reader.hpp"

namespace cellwarp::io {

using HtsStream = std::unique_ptr<hFILE, decltype(&hclose_abruptly)>;

/// Opens a local file by its descriptor, because htslib would take some names for URLs.
inline HtsStream open_hts_stream(const std::filesystem::path& path) {
  // htslib would otherwise print its own account of each error beside ours.
  hts_set_log_level(HTS_LOG_OFF);
  const int descriptor = open_for_reading(path);
  HtsStream stream(hdopen(descriptor, "r"), hclose_abruptly);
  if (!stream) {
    ::close(descriptor);
    throw std::bad_alloc();
  }
  return stream;
}

}  // namespace cellwarp::io
