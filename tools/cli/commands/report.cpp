// The page is drawn by the Python package, so this command only starts that.

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "command.hpp"
#include "core/fail.hpp"

namespace cellwarp::cli {
namespace {

namespace fs = std::filesystem;

/// Puts the package's folder on the path in place of the working directory, which may hold
/// anything.
constexpr const char* start_up = R"(
import sys
sys.path[0] = sys.argv.pop(1)
try:
    from cellwarp.report.__main__ import main
except ImportError as error:
    sys.exit(f"cellwarp: error: a report needs pandas, matplotlib and Jinja2, but {sys.executable} "
             f"says: {error}. Install them, or name another Python in CELLWARP_PYTHON")
sys.exit(main(*sys.argv[1:]))
)";

/// The folder above `bin`: the build tree, an installation, or the package itself in a wheel.
fs::path prefix() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path();
}

fs::path package_parent() {
  const bool is_wheel = fs::exists(prefix() / "__init__.py");
  return is_wheel ? prefix().parent_path() : prefix() / "share/cellwarp/python";
}

std::string interpreter() {
  if (const char* chosen = std::getenv("CELLWARP_PYTHON")) {
    return chosen;
  }
  const fs::path made_by_setup = prefix() / "share/cellwarp/environment/bin/python";
  return fs::exists(made_by_setup) ? made_by_setup.string() : "python3";
}

class ReportCommand final : public Command {
 public:
  About about() const override {
    return {.name = "report",
            .summary = "Make one HTML page of a result folder, or of a folder of them",
            .example = "cellwarp report hotspot --coordinates embedding/embedding.tsv.gz",
            .writes_results = false};
  }

  void declare(Options& options) override {
    options.add("DIR", folder_, "The results").named("DIR").required();
    options.add("--page", page_, "Where to write the page [DIR/report.html]").named("FILE");
    options.input("--coordinates", coordinates_,
                  "Table of cells and two coordinates, on which to show module scores");
  }

  void run(Run& run) override {
    if (run.results) {
      fail_input("a report is one file; name it with --page, not --out");
    }
    const std::string python = interpreter();
    execlp(python.c_str(), python.c_str(), "-c", start_up, package_parent().c_str(),
           folder_.c_str(), page_.c_str(), coordinates_.c_str(), nullptr);
    throw std::runtime_error(
        fmt::format("a report needs Python, but {} cannot be run ({}). Name one in CELLWARP_PYTHON",
                    python, std::strerror(errno)));
  }

 private:
  std::string folder_;
  std::string page_;
  std::string coordinates_;
};

}  // namespace

std::unique_ptr<Command> report_command() {
  return std::make_unique<ReportCommand>();
}

}  // namespace cellwarp::cli
