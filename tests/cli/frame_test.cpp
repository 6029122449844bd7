// What every command shares: usage errors, the choice of device, run.json and doctor.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "cellwarp/version.hpp"
#include "support/command_line.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

using ::testing::HasSubstr;

std::vector<std::string> listed_commands() {
  const std::string help = run_cellwarp({"--help"}).out;
  std::istringstream lines(help.substr(help.find("Subcommands:")));
  std::vector<std::string> commands;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  ") && line[2] != ' ') {
      commands.push_back(line.substr(2, line.find(' ', 2) - 2));
    }
  }
  return commands;
}

TEST(CommandLine, GivesEveryCommandAnExampleAndTheCommonOptions) {
  const std::vector<std::string> commands = listed_commands();
  ASSERT_THAT(commands, ::testing::Contains("doctor"));
  for (const std::string& command : commands) {
    const Outcome help = run_cellwarp({command, "--help"});
    EXPECT_TRUE(succeeded(help));
    EXPECT_THAT(help.out, HasSubstr("Example:\n  cellwarp " + command));
    EXPECT_THAT(help.out, HasSubstr("--memory"));
  }
  EXPECT_EQ(run_cellwarp({"--version"}).out, std::string("cellwarp ") + version() + "\n");
}

TEST(CommandLine, NamesWhatIsWrongWithItsArguments) {
  EXPECT_TRUE(refused(run_cellwarp({}), {"command"}));
  EXPECT_TRUE(refused(run_cellwarp({"frobnicate"}), {"frobnicate"}));
  EXPECT_TRUE(refused(run_cellwarp({"doctor", "--nope"}), {"--nope", "doctor --help"}));
  EXPECT_TRUE(refused(run_cellwarp({"doctor", "--threads", "two"}), {"--threads", "two"}));
  EXPECT_TRUE(refused(run_cellwarp({"doctor", "--threads", "0"}), {"--threads", "at least 1"}));
  EXPECT_TRUE(refused(run_cellwarp({"doctor", "--seed", "-1"}), {"--seed"}));
  EXPECT_TRUE(refused(run_cellwarp({"doctor", "--memory", "4"}), {"--memory", "4G"}));
  EXPECT_TRUE(refused(run_cellwarp({"doctor", "--device", "cuda:99"}), {"cuda:99"}));
}

TEST(CommandLine, RecordsARunWithItsResolvedOptions) {
  const TemporaryFolder folder;
  const Outcome outcome = run_cellwarp(
      {"doctor", "--out", folder.path(), "--memory", "1.5GiB", "--seed", "1e3", "--quiet"});
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_EQ(outcome.err, "");

  const auto record = nlohmann::json::parse(read_bytes(folder.path("run.json")));
  EXPECT_EQ(record["version"], version());
  EXPECT_EQ(record["command"], "doctor");
  EXPECT_EQ(record["device"], "cpu");
  EXPECT_EQ(record["options"]["seed"], 1000);
  EXPECT_GE(record["options"]["threads"], 1);
  EXPECT_GT(record["peak_memory_bytes"], 0);
  EXPECT_TRUE(record["seconds"].is_object());
}

using Doctor = DeviceTest;

TEST_P(Doctor, PassesEveryPrimitive) {
  const Outcome outcome = run_cellwarp({"doctor", "--device", device()});
  EXPECT_TRUE(succeeded(outcome)) << outcome.out;
  EXPECT_THAT(outcome.out, HasSubstr("ok     dense product"));
}

INSTANTIATE_TEST_SUITE_P(, Doctor, ::testing::Values("cuda"));

}  // namespace
}  // namespace cellwarp::test
