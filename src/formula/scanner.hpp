#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cellwarp/array.hpp"

namespace cellwarp::formula {

/// Reads the pieces of a formula or a contrast, skipping white space, and words its errors.
class Scanner {
 public:
  /// `what` names the text in messages. Throws InputError if the text is too long.
  Scanner(std::string_view what, std::string_view text);

  /// The position of the next piece.
  Index position();
  std::string_view rest() { return text_.substr(position()); }
  std::string_view since(Index start) const { return text_.substr(start, position_ - start); }
  bool at_end() { return rest().empty(); }
  void skip(Index bytes) { position_ = position() + bytes; }

  bool take(std::string_view symbol);
  void expect(std::string_view symbol);
  std::optional<double> take_number();
  /// A name as R spells it, or any text between backticks.
  std::optional<std::string> take_name();
  /// Text between single or double quotes.
  std::optional<std::string> take_string();

  /// Throws InputError with the problem, then the text with a mark under the place.
  [[noreturn]] void fail(Index place, std::string_view problem) const;
  [[noreturn]] void fail_expecting(std::string_view wanted);

  /// One level of nesting, for as long as it lives. It bounds the parsers' recursion.
  class Nested {
   public:
    explicit Nested(Scanner& scanner);
    ~Nested() { --scanner_.depth_; }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    Scanner& scanner_;
  };

 private:
  std::optional<std::string> take_quoted(char quote);

  std::string_view what_;
  std::string_view text_;
  Index position_ = 0;
  Index depth_ = 0;
};

/// Letters, digits, `.`, `_` and every byte of a character outside ASCII.
bool is_name_part(char c);

}  // namespace cellwarp::formula
