#include "io/folder_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/text.hpp"
#include "io/result_folder.hpp"

namespace cellwarp::io {
namespace {

/// File systems allow 255 bytes, and a number may follow.
constexpr std::size_t longest_name = 200;

bool continues_a_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

bool is_named_like_a_result(const std::string& name) {
  constexpr std::array endings = {".json", ".tsv", ".gz", ".html"};
  return std::ranges::any_of(endings,
                             [&](const char* ending) { return to_lower(name).ends_with(ending); });
}

std::string safe_name(const std::string& label) {
  std::size_t length = std::min(label.size(), longest_name);
  while (length > 0 && length < label.size() && continues_a_character(label[length])) {
    --length;
  }
  std::string name = path_component(label.substr(0, length));
  if (is_named_like_a_result(name)) {
    std::ranges::replace(name, '.', '_');
  }
  return name;
}

}  // namespace

std::vector<std::string> folder_names(std::span<const std::string> labels) {
  std::vector<std::string> folders(labels.size());
  std::set<std::string> taken;
  const auto take = [&](const std::string& name) { return taken.insert(to_lower(name)).second; };

  // A label that is safe as it stands never loses its name to one that was changed.
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (safe_name(labels[i]) == labels[i] && take(labels[i])) {
      folders[i] = labels[i];
    }
  }
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (!folders[i].empty()) {
      continue;
    }
    const std::string base = safe_name(labels[i]);
    folders[i] = base;
    for (int copy = 2; !take(folders[i]); ++copy) {
      folders[i] = fmt::format("{}_{}", base, copy);
    }
  }
  return folders;
}

}  // namespace cellwarp::io
