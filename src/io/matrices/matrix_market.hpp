#pragma once

#include <filesystem>
#include <memory>

#include "cellwarp/dataset.hpp"
#include "core/entry_store.hpp"
#include "io/line_reader.hpp"

namespace cellwarp::io {

/// A MatrixMarket file in coordinate form.
class MatrixMarketFile {
 public:
  static bool has_banner(const std::filesystem::path& path);

  /// Reads the header.
  MatrixMarketFile(const Context& context, const std::filesystem::path& path);

  Index rows() const { return header_.rows; }
  Index cols() const { return header_.cols; }

  /// Parses the entries, which may come in any order, on all threads. `row_axis` says what the
  /// file's rows are. The result has the axis that the file is sorted by.
  std::unique_ptr<EntryStore> read_entries(const Context& context, Axis row_axis, Values rule);

  struct Header {
    Index rows = 0;
    Index cols = 0;
    Index entries = 0;
    bool has_values = true;
    bool is_symmetric = false;
  };

 private:
  LineReader lines_;
  Header header_;
};

}  // namespace cellwarp::io
