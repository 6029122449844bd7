#include "hdf5_builder.hpp"

#include <array>

namespace cellwarp::test {
namespace {

using io::Hdf5Id;
constexpr std::size_t text_width = 24;

Hdf5Id space_of(const std::vector<hsize_t>& shape) {
  return Hdf5Id(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
}

Hdf5Id fixed_text_type() {
  const Hdf5Id type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, text_width);
  return type;
}

std::string padded(const std::vector<std::string>& values) {
  std::string bytes;
  for (const std::string& value : values) {
    bytes += value + std::string(text_width - value.size(), '\0');
  }
  return bytes;
}

void add_attribute(hid_t file, const std::string& path, const std::string& name, hid_t type,
                   hsize_t count, const void* data) {
  const Hdf5Id attribute(H5Acreate_by_name(file, path.c_str(), name.c_str(), type,
                                           space_of({count}), H5P_DEFAULT, H5P_DEFAULT,
                                           H5P_DEFAULT));
  H5Awrite(attribute, type, data);
}

}  // namespace

std::vector<std::string> numbered_names(const std::string& prefix, Index count) {
  std::vector<std::string> names;
  for (Index i = 0; i < count; ++i) {
    names.push_back(prefix + std::to_string(i));
  }
  return names;
}

Hdf5Builder::Hdf5Builder(const std::string& path)
    : file_(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT)) {}

Hdf5Id Hdf5Builder::create(const std::string& path, hid_t type, const std::vector<hsize_t>& shape,
                           hid_t properties) {
  const Hdf5Id links(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(links, 1);
  return Hdf5Id(
      H5Dcreate2(file_, path.c_str(), type, space_of(shape), links, properties, H5P_DEFAULT));
}

void Hdf5Builder::numbers(const std::string& path, const std::vector<hsize_t>& shape,
                          const std::vector<double>& values, const Storage& storage) {
  const Hdf5Id properties(H5Pcreate(H5P_DATASET_CREATE));
  if (!storage.chunk.empty()) {
    H5Pset_chunk(properties, static_cast<int>(shape.size()), storage.chunk.data());
  }
  if (storage.shuffle) {
    H5Pset_shuffle(properties);
  }
  if (storage.gzip) {
    H5Pset_deflate(properties, 1);
  }
  if (storage.checksum) {
    H5Pset_fletcher32(properties);
  }
  const Hdf5Id dataset = create(path, storage.type, shape, properties);
  if (!values.empty()) {
    H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
  }
}

void Hdf5Builder::dense(const std::string& path, const Matrix<float>& values,
                        const Storage& storage) {
  numbers(path, {static_cast<hsize_t>(values.rows()), static_cast<hsize_t>(values.cols())},
          {values.values().begin(), values.values().end()}, storage);
}

void Hdf5Builder::sparse(const std::string& path, const SparseMatrix& matrix, bool is_csr,
                         const Storage& storage) {
  Storage wide = storage;
  wide.type = H5T_NATIVE_INT64;
  numbers(path + "/data", {matrix.values.size()}, {matrix.values.begin(), matrix.values.end()},
          storage);
  numbers(path + "/indices", {matrix.indices.size()},
          {matrix.indices.begin(), matrix.indices.end()}, wide);
  numbers(path + "/indptr", {matrix.offsets.size()}, {matrix.offsets.begin(), matrix.offsets.end()},
          {.type = H5T_NATIVE_INT32});
  attribute(path, "encoding-type", {is_csr ? "csr_matrix" : "csc_matrix"});
  const std::array<Index, 2> shape = {is_csr ? matrix.rows() : matrix.cols,
                                      is_csr ? matrix.cols : matrix.rows()};
  add_attribute(file_, path, "shape", H5T_NATIVE_INT64, 2, shape.data());
}

void Hdf5Builder::texts(const std::string& path, const std::vector<std::string>& values) {
  const Hdf5Id type = fixed_text_type();
  H5Dwrite(create(path, type, {values.size()}, H5P_DEFAULT), type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
           padded(values).data());
}

void Hdf5Builder::attribute(const std::string& path, const std::string& name,
                            const std::vector<std::string>& values) {
  add_attribute(file_, path, name, fixed_text_type(), values.size(), padded(values).data());
}

void Hdf5Builder::frame(const std::string& path, const std::string& prefix, Index rows,
                        const std::vector<std::string>& columns) {
  texts(path + "/names", numbered_names(prefix, rows));
  attribute(path, "_index", {"names"});
  attribute(path, "column-order", columns);
}

}  // namespace cellwarp::test
