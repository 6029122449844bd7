#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cellwarp/errors.hpp"
#include "cellwarp/tree.hpp"
#include "core/text.hpp"
#include "io/line_reader.hpp"

namespace cellwarp {
namespace {

/// Keeps its place in the tree through the parent links, so that depth costs no stack.
class NewickParser {
 public:
  NewickParser(std::string_view text, std::string_view source) : text_(text), source_(source) {}

  Tree parse() {
    if (peek() != '(') {
      fail("a Newick tree starts with '('");
    }
    Index node = descend_from(Tree::no_parent);
    read_label_and_length(node);
    while (parents_[node] != Tree::no_parent) {
      if (accept(',')) {
        node = descend_from(parents_[node]);
      } else if (accept(')')) {
        node = parents_[node];
      } else if (at_end() || peek() == ';') {
        fail("a '(' is never closed. The file may be cut off");
      } else {
        fail("expected ',' or ')'. Put a label that holds punctuation in single quotes");
      }
      read_label_and_length(node);
    }
    accept(';');
    if (!at_end()) {
      fail("text follows the end of the tree. Give one tree, with balanced brackets");
    }
    return {std::move(parents_), std::move(names_), std::move(lengths_)};
  }

 private:
  /// Adds a child to `parent`, and one more below it for each '('. Returns the leaf.
  Index descend_from(Index parent) {
    do {
      parents_.push_back(parent);
      names_.emplace_back();
      lengths_.push_back(std::nan(""));
      parent = std::ssize(parents_) - 1;
    } while (accept('('));
    return parent;
  }

  void read_label_and_length(Index node) {
    const char first = peek();
    names_[node] = first == '\'' || first == '"' ? read_quoted(first) : std::string(read_bare());
    if (!accept(':')) {
      return;
    }
    const std::string_view text = read_bare();
    const std::optional<double> length = parse_double(text);
    if (!length) {
      fail(fmt::format(
          "the branch length {} is not a number. Put a label that holds ':' in single quotes",
          in_quotes(text)));
    }
    lengths_[node] = *length;
  }

  std::string_view read_bare() {
    skip_spaces_and_comments();
    const std::size_t start = position_;
    position_ = std::min(text_.find_first_of("(),:;[\r\n", start), text_.size());
    return trim(text_.substr(start, position_ - start));
  }

  std::string read_quoted(char quote) {
    std::string label;
    while (true) {
      const std::size_t end = text_.find(quote, position_ + 1);
      if (end == std::string_view::npos) {
        fail("a quoted label never ends");
      }
      label += text_.substr(position_ + 1, end - position_ - 1);
      position_ = end + 1;
      const bool is_doubled = position_ < text_.size() && text_[position_] == quote;
      if (!is_doubled) {
        return label;
      }
      label += quote;
    }
  }

  void skip_spaces_and_comments() {
    while (true) {
      position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
      if (position_ == text_.size() || text_[position_] != '[') {
        return;
      }
      const std::size_t end = text_.find(']', position_);
      if (end == std::string_view::npos) {
        fail("a comment in square brackets never ends");
      }
      position_ = end + 1;
    }
  }

  bool at_end() {
    skip_spaces_and_comments();
    return position_ == text_.size();
  }

  char peek() { return at_end() ? '\0' : text_[position_]; }

  bool accept(char expected) {
    if (peek() != expected) {
      return false;
    }
    ++position_;
    return true;
  }

  [[noreturn]] void fail(std::string_view problem) const {
    const std::string_view before = text_.substr(0, position_);
    const std::size_t line_start = before.rfind('\n') + 1;
    throw InputError(fmt::format("{}, line {}, character {}: {}", source_,
                                 1 + std::ranges::count(before, '\n'), position_ - line_start + 1,
                                 problem));
  }

  std::string_view text_;
  std::string_view source_;
  std::size_t position_ = 0;
  std::vector<Index> parents_;
  std::vector<std::string> names_;
  std::vector<double> lengths_;
};

std::string label_and_length(const Tree& tree, Index node) {
  std::string text = tree.name(node);
  if (text.find_first_of("()[],:;'\" \t\r\n") != std::string::npos) {
    text = "'";
    for (const char c : tree.name(node)) {
      text.append(c == '\'' ? 2 : 1, c);
    }
    text += '\'';
  }
  const double length = tree.branch_length(node);
  return std::isnan(length) ? text : fmt::format("{}:{}", text, length);
}

}  // namespace

std::string to_newick(const Tree& tree) {
  struct Visit {
    Index node;
    std::size_t children_done = 0;
  };
  std::string text;
  for (std::vector<Visit> path = {{0}}; !path.empty();) {
    const Index node = path.back().node;
    const std::size_t done = path.back().children_done++;
    if (done < tree.children(node).size()) {
      text += done == 0 ? '(' : ',';
      path.push_back({tree.children(node)[done]});
    } else {
      text += done == 0 ? "" : ")";
      text += label_and_length(tree, node);
      path.pop_back();
    }
  }
  return text + ";\n";
}

Tree parse_newick(std::string_view text, std::string_view source) {
  return NewickParser(text, source).parse();
}

Tree read_newick(const std::filesystem::path& path) {
  io::LineReader reader(path);
  std::string text;
  for (std::string_view line; reader.next(line);) {
    if (reader.line_number() > 1) {
      text += '\n';
    }
    text += line;
  }
  return parse_newick(text, path.string());
}

}  // namespace cellwarp
