#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <string_view>
#include <utility>

#include "cellwarp/matrix.hpp"

namespace cellwarp::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_eqtl(nb::module_& module);
void bind_hotspot(nb::module_& module);
void bind_invocation(nb::module_& module);
void bind_elements(nb::module_& module);
void bind_monitor(nb::module_& module);

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

/// Text may come from a user's file, so bytes that are not UTF-8 are replaced.
inline nb::str to_str(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (decoded == nullptr) {
    throw nb::python_error();
  }
  return nb::steal<nb::str>(decoded);
}

template <class Texts>
nb::list to_list(const Texts& texts) {
  nb::list list;
  for (const auto& text : texts) {
    list.append(to_str(text));
  }
  return list;
}

/// A NumPy array that takes over the memory of a vector or a Matrix.
template <class Container>
nb::object to_numpy(Container values, std::initializer_list<std::size_t> shape) {
  using Value = std::remove_pointer_t<decltype(values.data())>;
  auto held = std::make_unique<Container>(std::move(values));
  const nb::capsule owner(held.get(),
                          [](void* memory) noexcept { delete static_cast<Container*>(memory); });
  return nb::cast(nb::ndarray<nb::numpy, Value>(held.release()->data(), shape, owner));
}

template <class Vector>
nb::object to_numpy(Vector values) {
  const std::size_t size = values.size();
  return to_numpy(std::move(values), {size});
}

template <class T>
nb::object to_numpy(Matrix<T> values) {
  const auto rows = static_cast<std::size_t>(values.rows());
  const auto cols = static_cast<std::size_t>(values.cols());
  return to_numpy(std::move(values), {rows, cols});
}

}  // namespace cellwarp::python
