#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/file.hpp"
#include "core/parallel.hpp"

namespace cellwarp::io {

/// A file written from start to end, as BGZF if its name ends in `.gz`. BGZF blocks are cut at
/// fixed places in the text, so the bytes do not depend on how the text arrived.
class OutputFile {
 public:
  /// Gives piece number `piece`, which stays valid until that worker is called again.
  using Producer = std::function<std::string_view(Index piece, int worker)>;

  explicit OutputFile(const std::filesystem::path& path);

  void write(std::string_view bytes);

  /// Produces and compresses pieces on all workers, and writes them in order.
  void write_pieces(Workers workers, Index pieces, const Producer& produce);

  /// Must be called, or the file stays incomplete.
  void close();

 private:
  /// Appends `bytes` to the unfinished block, and moves all whole blocks to `blocks`.
  void cut_blocks(std::string_view bytes, std::string& blocks);
  void append(std::string_view bytes);

  struct Scratch {
    std::string blocks;
    std::string compressed;
  };

  File file_;
  Index size_ = 0;
  bool is_compressed_;
  std::string unfinished_block_;
  std::vector<Scratch> scratch_;
};

}  // namespace cellwarp::io
