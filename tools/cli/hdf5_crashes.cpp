#include "hdf5_crashes.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <string_view>
#include <tuple>

#include "terminal.hpp"

namespace cellwarp::cli {
namespace {

// A signal handler may not allocate, so these are made beforehand.
std::string crash_message;
int crash_status = 0;

bool is_inside_hdf5() {
  std::array<void*, 12> frames{};
  const int depth = backtrace(frames.data(), frames.size());
  return std::ranges::any_of(std::span(frames).first(depth), [](const void* frame) {
    Dl_info code{};
    return dladdr(frame, &code) != 0 && std::string_view(code.dli_fname).contains("libhdf5");
  });
}

void handle_crash(int signal) {
  if (is_inside_hdf5()) {
    std::ignore = write(STDERR_FILENO, crash_message.data(), crash_message.size());
    _exit(crash_status);
  }
  std::raise(signal);
}

}  // namespace

void report_hdf5_crashes(std::span<const std::string> inputs, int status) {
  std::string names;
  for (const std::string& input : inputs) {
    if (access(input.c_str(), F_OK) == 0) {
      names += (names.empty() ? "" : ", ") + printable(input);
    }
  }
  if (names.empty()) {
    return;
  }
  crash_message = "cellwarp: error: the HDF5 library crashed on the input (" + names +
                  "). An HDF5 file is corrupt; copy or download it again\n";
  crash_status = status;
  is_inside_hdf5();  // The first trace of the stack loads a library, which a handler may not do.

  // A cycle in a file's index overflows the stack, so the handler has its own.
  static std::array<char, 1 << 16> spare_stack;
  const stack_t stack = {.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = handle_crash;
  action.sa_flags = SA_RESETHAND | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT}) {
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace cellwarp::cli
