#include "io/arrays/node.hpp"

#include <fmt/format.h>

#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"

namespace cellwarp::io {

std::string Node::place() const {
  return path_.empty() ? file_ : fmt::format("{}, element {}", file_, path_);
}

void Node::fail(std::string_view problem) const {
  fail_input("{}: {}", place(), problem);
}

NodePtr Node::find(std::string_view path) const {
  const std::size_t slash = path.find('/');
  const std::string name(path.substr(0, slash));
  if (kind() != Kind::group || name.empty() || name == "." || name == "..") {
    return nullptr;
  }
  const NodePtr first = child(name);
  return first && slash != std::string_view::npos ? first->find(path.substr(slash + 1)) : first;
}

NodePtr Node::get(std::string_view path) const {
  NodePtr node = find(path);
  if (!node) {
    fail(fmt::format("there is no member {}. It holds {}", in_quotes(path), list_some(children())));
  }
  return node;
}

std::string Node::text_attribute(const std::string& name) const {
  std::vector<std::string> values = text_attributes(name);
  return values.empty() ? "" : std::move(values[0]);
}

std::vector<std::string> Node::strings() const {
  if (kind() == Kind::text) {
    return read_text();
  }
  std::vector<std::string> texts;
  for (const double value : values<double>()) {
    texts.push_back(kind() == Kind::booleans ? (value != 0 ? "True" : "False")
                                             : fmt::format("{}", value));
  }
  return texts;
}

void Node::require_room(Index count, Index bytes_each) const {
  static const Index memory = allowed_memory_bytes();
  if (count > memory / std::max<Index>(bytes_each, 1)) {
    fail(fmt::format("its {} values would not fit in memory. The file may be corrupt", count));
  }
}

std::string Node::path_of(std::string_view child) const {
  return path_.empty() ? std::string(child) : fmt::format("{}/{}", path_, child);
}

Extent Node::extent() const {
  constexpr Index max_values = Index{1} << 56;
  const std::vector<Index> sizes = shape();
  if (sizes.size() > 2) {
    fail(fmt::format("expected a vector or a matrix, but found {} dimensions", sizes.size()));
  }
  const Extent extent{sizes.empty() ? 1 : sizes[0], sizes.size() < 2 ? 1 : sizes[1]};
  if (extent.rows < 0 || extent.cols < 0 ||
      extent.rows > max_values / std::max<Index>(extent.cols, 1)) {
    fail(fmt::format("the size {} x {} is impossible. The file is corrupt", extent.rows,
                     extent.cols));
  }
  return extent;
}

}  // namespace cellwarp::io
