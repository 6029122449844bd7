#include "support/command_line.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "support/files.hpp"

namespace cellwarp::test {

Outcome run_cellwarp(std::vector<std::string> arguments) {
  const bool names_command = !arguments.empty() && !arguments.front().starts_with("-");
  if (names_command && std::count(arguments.begin(), arguments.end(), "--device") == 0) {
    arguments.insert(arguments.begin() + 1, {"--device", "cpu"});
  }
  arguments.insert(arguments.begin(), built_file("bin/cellwarp"));
  std::vector<char*> argv;
  for (std::string& argument : arguments) {
    argv.push_back(argument.data());
  }
  argv.push_back(nullptr);

  const TemporaryFolder folder;
  const std::string out = folder.write("out", "");
  const std::string err = folder.write("err", "");
  posix_spawn_file_actions_t redirections;
  posix_spawn_file_actions_init(&redirections);
  posix_spawn_file_actions_addopen(&redirections, STDOUT_FILENO, out.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&redirections, STDERR_FILENO, err.c_str(), O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &redirections, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&redirections);
  if (error != 0) {
    throw std::runtime_error("cannot start " + arguments[0]);
  }

  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_bytes(out),
          read_bytes(err)};
}

::testing::AssertionResult succeeded(const Outcome& outcome) {
  return ::testing::AssertionResult(outcome.status == 0) << "exit status " << outcome.status << "\n"
                                                         << outcome.err;
}

::testing::AssertionResult refused(const Outcome& outcome, const std::vector<std::string>& words) {
  const std::string marker = "cellwarp: error: ";
  const std::size_t start = outcome.err.find(marker);
  const auto in_message = [&](const std::string& word) {
    return outcome.err.find(word, start) != std::string::npos;
  };
  const bool one_message = start != std::string::npos && outcome.err.rfind(marker) == start;
  return ::testing::AssertionResult(outcome.status == 2 && one_message &&
                                    std::all_of(words.begin(), words.end(), in_message))
         << "exit status " << outcome.status << "\n"
         << outcome.err;
}

}  // namespace cellwarp::test
