#pragma once

#include <span>
#include <string>
#include <vector>

#include "cellwarp/matrix.hpp"
#include "io/arrays/hdf5.hpp"

namespace cellwarp::test {

struct Storage {
  hid_t type = H5T_NATIVE_FLOAT;
  /// Empty for contiguous data.
  std::vector<hsize_t> chunk;
  bool shuffle = false;
  bool gzip = false;
  bool checksum = false;
};

/// Writes HDF5 files through the library alone, in layouts that the product never writes.
class Hdf5Builder {
 public:
  explicit Hdf5Builder(const std::string& path);

  /// Without `values`, the dataset is never written.
  void numbers(const std::string& path, const std::vector<hsize_t>& shape,
               const std::vector<double>& values, const Storage& storage = {});
  void dense(const std::string& path, const Matrix<float>& values, const Storage& storage = {});
  /// `data`, `indices` and `indptr`, with AnnData's attributes.
  void sparse(const std::string& path, const SparseMatrix& matrix, bool is_csr = true,
              const Storage& storage = {});
  void texts(const std::string& path, const std::vector<std::string>& values);
  void attribute(const std::string& path, const std::string& name,
                 const std::vector<std::string>& values);
  /// An AnnData table whose rows are `prefix` and a number.
  void frame(const std::string& path, const std::string& prefix, Index rows,
             const std::vector<std::string>& columns = {});

 private:
  io::Hdf5Id create(const std::string& path, hid_t type, const std::vector<hsize_t>& shape,
                    hid_t properties);

  io::Hdf5Id file_;
};

std::vector<std::string> numbered_names(const std::string& prefix, Index count);

}  // namespace cellwarp::test
