// A run that is stopped, cannot write or cannot read leaves earlier results as they were.

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "support/command_line.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

class Interruptions : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(succeeded(run_cellwarp(simulation("20"))));
    earlier = contents();
  }

  Names simulation(const std::string& cells) const {
    return {"simulate", "--rna",     "--cells", cells,   "--genes",    "2000",
            "--quiet",  "--threads", "2",       "--out", folder.path()};
  }

  /// Every file and folder of the output, hidden or not.
  std::map<fs::path, std::string> contents() const {
    std::map<fs::path, std::string> files;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder.path())) {
      files[entry.path()] = entry.is_regular_file() ? read_bytes(entry.path()) : "";
    }
    return files;
  }

  bool is_writing_counts() const {
    return std::ranges::any_of(fs::directory_iterator(folder.path()),
                               [](const fs::path& path) { return fs::exists(path / "rna.h5ad"); });
  }

  /// Signals a long run once it has begun to write. Returns its status as `waitpid` gives it.
  int interrupt(int signal) const {
    Names arguments = simulation("300000");
    arguments.insert(arguments.begin(), built_file("bin/cellwarp"));
    arguments.insert(arguments.end(), {"--device", "cpu"});
    std::vector<char*> argv;
    for (std::string& argument : arguments) {
      argv.push_back(argument.data());
    }
    argv.push_back(nullptr);

    pid_t child = 0;
    if (posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ) != 0) {
      throw std::runtime_error("cannot start " + arguments[0]);
    }
    int status = 0;
    for (bool is_signalled = false; waitpid(child, &status, is_signalled ? 0 : WNOHANG) == 0;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      is_signalled = is_writing_counts() && kill(child, signal) == 0;
    }
    return status;
  }

  const TemporaryFolder folder;
  std::map<fs::path, std::string> earlier;
};

TEST_F(Interruptions, CtrlCLeavesNoTrace) {
  const int status = interrupt(SIGINT);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 1) << status;
  EXPECT_TRUE(contents() == earlier);
}

TEST_F(Interruptions, AKillLeavesOnlyAHiddenFolderThatTheNextRunRemoves) {
  EXPECT_TRUE(WIFSIGNALED(interrupt(SIGKILL)));
  auto visible = contents();
  std::erase_if(visible,
                [](const auto& file) { return file.first.string().contains("/.cellwarp"); });
  EXPECT_TRUE(visible == earlier);

  ASSERT_TRUE(succeeded(run_cellwarp(simulation("20"))));
  EXPECT_EQ(contents().size(), earlier.size());
}

TEST_F(Interruptions, AFullDiskIsNamedAndLeavesNoTrace) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  // The first limit stops a table, and the second the HDF5 library.
  for (const rlim_t bytes : {10'000, 500'000}) {
    const rlimit small = {bytes, usual.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    const Outcome outcome = run_cellwarp(simulation("2000"));
    setrlimit(RLIMIT_FSIZE, &usual);

    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, ::testing::MatchesRegex("[^\n]*cannot write [^\n]*too large[^\n]*\n"));
    EXPECT_TRUE(contents() == earlier);
  }
}

TEST_F(Interruptions, AnAddressThatCrashesTheHdf5LibraryIsBadInput) {
  // The first child of the B-tree that lists the file's members.
  constexpr std::size_t child_position = 32;
  std::string bytes = read_bytes(folder.path("rna.h5ad"));
  bytes.replace(bytes.find("TREE") + child_position, 8, 8, '\xff');
  const TemporaryFolder inputs;
  EXPECT_TRUE(refused(run_cellwarp({"inspect", inputs.write("damaged.h5ad", bytes)}),
                      {"damaged.h5ad", "corrupt"}));
}

}  // namespace
}  // namespace cellwarp::test
