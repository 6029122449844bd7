#include "io/genotypes/genotype_paths.hpp"

#include <glob.h>

#include <algorithm>
#include <cstring>

namespace cellwarp::io {
namespace {

namespace fs = std::filesystem;

/// The file with the calls, for a PLINK set that is named by a companion or by its prefix.
fs::path main_file(fs::path path) {
  std::error_code ignored;
  if (path.extension() == ".bim" || path.extension() == ".fam") {
    return path.replace_extension(".bed");
  }
  if (path.extension() == ".zst" && path.stem().extension() == ".pvar") {
    path.replace_extension();
  }
  if (path.extension() == ".pvar" || path.extension() == ".psam") {
    return path.replace_extension(".pgen");
  }
  for (const char* extension : {".pgen", ".bed"}) {
    if (!fs::exists(path, ignored) && fs::exists(path.string() + extension, ignored)) {
      return path.string() + extension;
    }
  }
  return path;
}

std::vector<fs::path> expand_wildcards(const fs::path& pattern) {
  glob_t matches{};
  std::error_code ignored;
  std::vector<fs::path> paths;
  if (!fs::exists(pattern, ignored) && glob(pattern.c_str(), 0, nullptr, &matches) == 0) {
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
  std::erase_if(paths, [](const fs::path& path) {
    return path.extension() == ".tbi" || path.extension() == ".csi" || path.extension() == ".log";
  });
  std::ranges::sort(paths, [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return paths.empty() ? std::vector{pattern} : paths;
}

}  // namespace

std::vector<fs::path> genotype_paths(const fs::path& name) {
  std::vector<fs::path> files;
  for (const fs::path& path : expand_wildcards(name)) {
    if (const fs::path file = main_file(path); !std::ranges::contains(files, file)) {
      files.push_back(file);
    }
  }
  return files;
}

}  // namespace cellwarp::io
