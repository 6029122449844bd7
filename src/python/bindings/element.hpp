#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bindings.hpp"
#include "io/arrays/node.hpp"

namespace cellwarp::python {

using AnyArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// A part of an AnnData object, which Python lays out as it would be in an h5ad file. The readers
/// of files then serve for memory too. Its callbacks and arrays take the GIL themselves.
struct Element {
  using Pointer = std::shared_ptr<const Element>;

  io::Node::Kind kind = io::Node::Kind::group;
  std::vector<Index> shape;

  /// A group's members, each made when it is asked for.
  std::vector<std::pair<std::string, std::function<Pointer()>>> members;
  std::map<std::string, std::vector<std::string>> text_attributes;
  std::map<std::string, std::vector<Index>> integer_attributes;

  std::vector<std::string> text;

  /// All the numbers; or, with `load`, none, and then only its type counts.
  AnyArray numbers;
  /// Gives `count` values from position `first` of an array that is not in memory.
  std::function<AnyArray(Index first, Index count)> load;

  /// Replaces all of the above for a part that lies in an HDF5 file.
  io::NodePtr stored;
};

/// `name` stands for the object in messages.
io::NodePtr to_node(const std::string& name, Element::Pointer element);

}  // namespace cellwarp::python
