#include "io/h5ad_writer.hpp"

#include <fmt/format.h>
#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/sparse_rows.hpp"
#include "core/stage.hpp"
#include "io/arrays/hdf5.hpp"

namespace cellwarp::io {
namespace {

constexpr int gzip_level = 4;

/// Passes on an identifier or a status, unless it reports a failure.
template <class T>
T checked(T result) {
  if (result < 0) {
    throw std::runtime_error(fmt::format("cannot write an h5ad file: {}", hdf5_error()));
  }
  return result;
}

Hdf5Id make_space(std::initializer_list<Index> shape) {
  const std::vector<hsize_t> sizes(shape.begin(), shape.end());
  return Hdf5Id(checked(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr)));
}

/// Without time stamps, so that equal data gives equal bytes.
Hdf5Id make_properties(hid_t kind) {
  const Hdf5Id properties(checked(H5Pcreate(kind)));
  checked(H5Pset_obj_track_times(properties, false));
  return properties;
}

Hdf5Id text_type() {
  const Hdf5Id type(checked(H5Tcopy(H5T_C_S1)));
  checked(H5Tset_size(type, H5T_VARIABLE));
  checked(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

std::vector<const char*> pointers_to(std::span<const std::string> texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) {
    pointers.push_back(text.c_str());
  }
  return pointers;
}

/// With an empty `shape`, a scalar.
void set_attribute(hid_t object, const char* name, hid_t type, std::initializer_list<Index> shape,
                   const void* data) {
  const Hdf5Id attribute(
      checked(H5Acreate2(object, name, type, make_space(shape), H5P_DEFAULT, H5P_DEFAULT)));
  if (data != nullptr) {
    checked(H5Awrite(attribute, type, data));
  }
}

void set_encoding(hid_t object, const char* encoding, const char* version) {
  set_attribute(object, "encoding-type", text_type(), {}, static_cast<const void*>(&encoding));
  set_attribute(object, "encoding-version", text_type(), {}, static_cast<const void*>(&version));
}

Hdf5Id add_group(hid_t parent, const std::string& name, const char* encoding, const char* version) {
  const Hdf5Id group(checked(H5Gcreate2(parent, name.c_str(), H5P_DEFAULT,
                                        make_properties(H5P_GROUP_CREATE), H5P_DEFAULT)));
  set_encoding(group, encoding, version);
  return group;
}

void add_array(hid_t parent, const std::string& name, hid_t type,
               std::initializer_list<Index> shape, const void* data) {
  const Hdf5Id dataset(
      checked(H5Dcreate2(parent, name.c_str(), type, make_space(shape), H5P_DEFAULT,
                         make_properties(H5P_DATASET_CREATE), H5P_DEFAULT)));
  if (data != nullptr) {
    checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
  }
  set_encoding(dataset, H5Tget_class(type) == H5T_STRING ? "string-array" : "array", "0.2.0");
}

void add_texts(hid_t parent, const std::string& name, std::span<const std::string> texts) {
  add_array(parent, name, text_type(), {std::ssize(texts)},
            static_cast<const void*>(pointers_to(texts).data()));
}

void add_column(hid_t table, const Column& column) {
  if (column.is_numeric()) {
    add_array(table, column.name(), H5T_NATIVE_DOUBLE, {column.size()}, column.numbers().data());
    return;
  }
  const Factor factor = column.factor();
  const Hdf5Id group = add_group(table, column.name(), "categorical", "0.2.0");
  const std::int8_t is_ordered = 0;
  set_attribute(group, "ordered", H5T_NATIVE_INT8, {}, &is_ordered);
  add_array(group, "codes", H5T_NATIVE_INT32, {column.size()}, factor.codes.data());
  add_texts(group, "categories", factor.levels);
}

void add_table(hid_t file, const char* name, std::span<const std::string> index,
               std::span<const Column> columns) {
  const Hdf5Id table = add_group(file, name, "dataframe", "0.2.0");
  const char* index_name = "_index";
  set_attribute(table, "_index", text_type(), {}, static_cast<const void*>(&index_name));
  add_texts(table, index_name, index);
  std::vector<const char*> names;
  for (const Column& column : columns) {
    names.push_back(column.name().c_str());
    add_column(table, column);
  }
  set_attribute(table, "column-order", text_type(), {std::ssize(names)},
                static_cast<const void*>(names.data()));
}

void compress_chunk(std::span<const std::byte> chunk, Array<std::byte>& compressed) {
  thread_local const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)>
      encoder(libdeflate_alloc_compressor(gzip_level), libdeflate_free_compressor);
  if (!encoder) {
    throw std::bad_alloc();
  }
  compressed.resize(libdeflate_zlib_compress_bound(encoder.get(), chunk.size()));
  compressed.resize(libdeflate_zlib_compress(encoder.get(), chunk.data(), chunk.size(),
                                             compressed.data(), compressed.size()));
}

/// A vector of unknown final length, written as whole chunks.
template <class T>
class GrowingArray {
 public:
  GrowingArray(const Context& context, hid_t parent, const char* name, hid_t type, bool compress)
      : context_(context), compress_(compress) {
    const hsize_t empty = 0;
    const hsize_t unlimited = H5S_UNLIMITED;
    const hsize_t chunk = chunk_values;
    const Hdf5Id properties = make_properties(H5P_DATASET_CREATE);
    checked(H5Pset_chunk(properties, 1, &chunk));
    if (compress) {
      checked(H5Pset_deflate(properties, gzip_level));
    }
    const Hdf5Id space(checked(H5Screate_simple(1, &empty, &unlimited)));
    dataset_ = Hdf5Id(
        checked(H5Dcreate2(parent, name, type, space, H5P_DEFAULT, properties, H5P_DEFAULT)));
  }

  void append(const T* values, Index count) {
    // A fixed number at a time, so that the file's layout does not depend on the threads.
    constexpr Index chunks_per_write = 32;
    pending_.insert(pending_.end(), values, values + count);
    while (std::ssize(pending_) >= chunks_per_write * chunk_values) {
      write(chunks_per_write * chunk_values);
    }
  }

  void finish() { write(std::ssize(pending_)); }

 private:
  static constexpr Index chunk_values = Index{1} << 15;

  void write(Index count) {
    const Index chunks = ceil_div(count, chunk_values);
    pending_.resize(std::max(std::ssize(pending_), chunks * chunk_values));
    const auto chunk = [&](Index i) {
      return std::as_bytes(std::span(pending_).subspan(i * chunk_values, chunk_values));
    };
    compressed_.resize(chunks);
    if (compress_) {
      parallel_for(context_, chunks,
                   [&](Index i, int) { compress_chunk(chunk(i), compressed_[i]); });
    }

    const hsize_t new_size = written_ + count;
    checked(H5Dset_extent(dataset_, &new_size));
    for (Index i = 0; i < chunks; ++i) {
      const hsize_t start = written_ + i * chunk_values;
      const std::span<const std::byte> bytes = compress_ ? compressed_[i] : chunk(i);
      checked(H5Dwrite_chunk(dataset_, H5P_DEFAULT, 0, &start, bytes.size(), bytes.data()));
    }
    written_ = new_size;
    pending_.erase(pending_.begin(), pending_.begin() + count);
  }

  const Context& context_;
  bool compress_;
  Hdf5Id dataset_;
  hsize_t written_ = 0;
  std::vector<T> pending_;
  std::vector<Array<std::byte>> compressed_;
};

void add_counts(const Context& context, hid_t file, const CountSource& counts, bool compress) {
  const CountShape shape = counts.shape();
  const Hdf5Id group =
      add_group(file, "X", shape.axis == Axis::cells ? "csr_matrix" : "csc_matrix", "0.1.0");
  const std::array<Index, 2> sizes = {shape.cells, shape.features};
  set_attribute(group, "shape", H5T_NATIVE_INT64, {2}, sizes.data());

  GrowingArray<float> values(context, group, "data", H5T_NATIVE_FLOAT, compress);
  GrowingArray<std::int32_t> indices(context, group, "indices", H5T_NATIVE_INT32, compress);
  std::vector<Index> offsets = {0};
  counts.scan(context, entries_per_task, [&](const CountBlock& block) {
    const Stage stage(context, "write");
    const SparseView& rows = block.matrix;
    values.append(rows.values + rows.offsets[0], rows.entries());
    indices.append(rows.indices + rows.offsets[0], rows.entries());
    for (Index i = 0; i < rows.rows; ++i) {
      offsets.push_back(offsets.back() + rows.offsets[i + 1] - rows.offsets[i]);
    }
  });
  values.finish();
  indices.finish();
  add_array(group, "indptr", H5T_NATIVE_INT64, {std::ssize(offsets)}, offsets.data());
}

}  // namespace

void write_h5ad(const Context& context, const std::filesystem::path& path,
                const H5adContents& contents, bool compress) {
  const Stage stage(context, "write");
  // Only this thread writes, and the lock must be free for a source that reads another HDF5 file.
  enter_hdf5().unlock();
  const Hdf5Id file(checked(
      H5Fcreate(path.c_str(), H5F_ACC_TRUNC, make_properties(H5P_FILE_CREATE), H5P_DEFAULT)));
  set_encoding(file, "anndata", "0.1.0");
  add_table(file, "obs", contents.cell_names, contents.cell_columns);
  add_table(file, "var", contents.feature_names, {});
  if (const MatrixView<const float>& latent = contents.latent; latent.rows > 0) {
    add_array(add_group(file, "obsm", "dict", "0.1.0"), "X_pca", H5T_NATIVE_FLOAT,
              {latent.rows, latent.cols}, latent.data);
  }
  add_counts(context, file, contents.counts, compress);
  checked(H5Fflush(file, H5F_SCOPE_LOCAL));
}

}  // namespace cellwarp::io
