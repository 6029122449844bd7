#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace cellwarp::io {

/// A run's output folder. Files are written to a hidden folder inside it and move into place only
/// on `commit`, so that a failed run leaves nothing behind and earlier results intact.
class ResultFolder {
 public:
  /// Creates the folder if needed. No result may replace one of `inputs`.
  ResultFolder(const std::string& folder, std::vector<std::string> inputs);
  /// Without a commit, removes all that it created.
  ~ResultFolder();
  ResultFolder(const ResultFolder&) = delete;
  ResultFolder& operator=(const ResultFolder&) = delete;

  /// Where to write the result called `name`, such as "genes.tsv" or "B/genes.tsv". Throws
  /// InputError if that result would replace an input or leave the folder.
  std::string file(const std::string& name);

  /// The names of the files written so far, sorted.
  std::vector<std::string> names() const;

  /// Moves the files into place, `last` after all others.
  void commit(const std::string& last);

  const std::filesystem::path& folder() const { return folder_; }

 private:
  void check_target(const std::filesystem::path& name) const;
  void discard() noexcept;

  std::filesystem::path folder_;
  std::vector<std::string> inputs_;
  /// The folders that did not exist before, innermost first.
  std::vector<std::filesystem::path> created_;
  std::filesystem::path staging_;
  int staging_lock_ = -1;
};

/// A user's label, such as a cell type, as one safe component of a path: "CD4/CD8" becomes
/// "CD4_CD8". Different labels can give the same name.
std::string path_component(const std::string& label);

}  // namespace cellwarp::io
