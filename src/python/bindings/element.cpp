#include "element.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>

namespace cellwarp::python {
namespace {

using io::Node;
using io::NumberType;

std::optional<NumberType> number_type(const AnyArray& array) {
  const std::pair<nb::dlpack::dtype, NumberType> known[] = {
      {nb::dtype<bool>(), NumberType::uint8},
      {nb::dtype<std::int8_t>(), NumberType::int8},
      {nb::dtype<std::uint8_t>(), NumberType::uint8},
      {nb::dtype<std::int16_t>(), NumberType::int16},
      {nb::dtype<std::uint16_t>(), NumberType::uint16},
      {nb::dtype<std::int32_t>(), NumberType::int32},
      {nb::dtype<std::uint32_t>(), NumberType::uint32},
      {nb::dtype<std::int64_t>(), NumberType::int64},
      {nb::dtype<std::uint64_t>(), NumberType::uint64},
      {nb::dtype<float>(), NumberType::float32},
      {nb::dtype<double>(), NumberType::float64}};
  for (const auto& [dtype, type] : known) {
    if (array.dtype() == dtype) {
      return type;
    }
  }
  return std::nullopt;
}

template <class T>
std::vector<T> attribute(const std::map<std::string, std::vector<T>>& all,
                         const std::string& name) {
  const auto found = all.find(name);
  return found == all.end() ? std::vector<T>() : found->second;
}

class ElementNode final : public Node {
 public:
  ElementNode(std::string file, std::string path, Element::Pointer element)
      : Node(std::move(file), std::move(path)), element_(std::move(element)) {}

  Kind kind() const override { return element_->kind; }
  std::vector<Index> shape() const override { return element_->shape; }

  std::vector<std::string> children() const override {
    std::vector<std::string> names;
    for (const auto& [name, make] : element_->members) {
      names.push_back(name);
    }
    return names;
  }

  std::vector<std::string> text_attributes(const std::string& name) const override {
    return attribute(element_->text_attributes, name);
  }
  std::vector<Index> integer_attributes(const std::string& name) const override {
    return attribute(element_->integer_attributes, name);
  }

  std::unique_ptr<io::NumericArray> numbers() const override {
    const bool holds_numbers = kind() == Kind::numbers || kind() == Kind::booleans;
    const std::optional<NumberType> type =
        holds_numbers ? number_type(element_->numbers) : std::nullopt;
    if (!type) {
      fail("expected an array of real numbers");
    }
    if (!element_->load) {
      return io::make_memory_array(extent(), *type, {element_, element_->numbers.data()});
    }
    const auto load = [element = element_, size = io::bytes_of(*type)](Index position,
                                                                       std::span<std::byte> out) {
      const AnyArray values = element->load(position / size, std::ssize(out) / size);
      if (values.nbytes() != out.size()) {
        throw std::runtime_error("an array changed while it was being read");
      }
      std::memcpy(out.data(), values.data(), out.size());
    };
    return io::make_flat_array(extent(), *type, load);
  }

 private:
  io::NodePtr child(const std::string& name) const override {
    for (const auto& [member, make] : element_->members) {
      if (member == name) {
        const Element::Pointer made = make();
        return made->stored ? made->stored
                            : std::make_shared<ElementNode>(file(), path_of(name), made);
      }
    }
    return nullptr;
  }

  std::vector<std::string> read_text() const override { return element_->text; }

  Element::Pointer element_;
};

Element make_group(decltype(Element::members) members,
                   decltype(Element::text_attributes) text_attributes,
                   decltype(Element::integer_attributes) integer_attributes) {
  return {.members = std::move(members),
          .text_attributes = std::move(text_attributes),
          .integer_attributes = std::move(integer_attributes)};
}

Element make_text(std::vector<std::string> text) {
  return {.kind = Node::Kind::text, .shape = {std::ssize(text)}, .text = std::move(text)};
}

Node::Kind kind_of(const AnyArray& array) {
  return array.dtype() == nb::dtype<bool>() ? Node::Kind::booleans : Node::Kind::numbers;
}

Element make_numbers(const AnyArray& numbers) {
  return {.kind = kind_of(numbers),
          .shape = {numbers.shape_ptr(), numbers.shape_ptr() + numbers.ndim()},
          .numbers = numbers};
}

Element make_loaded(std::vector<Index> shape, const AnyArray& like, decltype(Element::load) load) {
  return {
      .kind = kind_of(like), .shape = std::move(shape), .numbers = like, .load = std::move(load)};
}

Element make_stored(const std::filesystem::path& file, const std::string& path) {
  return {.stored = io::open_hdf5(file)->get(path)};
}

}  // namespace

io::NodePtr to_node(const std::string& name, Element::Pointer element) {
  return element->stored ? element->stored : std::make_shared<ElementNode>(name, "", element);
}

void bind_elements(nb::module_& module) {
  nb::class_<Element>(module, "Element")
      .def_static("absent", [] { return Element{.kind = Node::Kind::other}; })
      .def_static("group", make_group, "members"_a, "text_attributes"_a, "integer_attributes"_a)
      .def_static("text", make_text, "text"_a)
      .def_static("numbers", make_numbers, "numbers"_a)
      .def_static("loaded", make_loaded, "shape"_a, "like"_a, "load"_a)
      .def_static("stored", make_stored, "file"_a, "path"_a);
}

}  // namespace cellwarp::python
