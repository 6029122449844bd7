#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cellwarp::io {

/// Splits one row of a delimited table into fields, without their quotes and surrounding spaces.
class FieldSplitter {
 public:
  /// The separator ' ' stands for any run of spaces and tabs.
  explicit FieldSplitter(char separator) : separator_(separator) {}

  /// False if the row ends inside a quoted field, and so goes on in the next line.
  bool split(std::string_view row);

  /// Valid until the next `split`, and as long as its `row`.
  std::span<const std::string_view> fields() const { return fields_; }

 private:
  void split_at_separators(std::string_view row);
  void split_at_blanks(std::string_view row);
  bool split_quoted(std::string_view row);

  char separator_;
  std::vector<std::string_view> fields_;
  std::string unquoted_;
};

}  // namespace cellwarp::io
