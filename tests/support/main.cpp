#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "cellwarp/doctor.hpp"
#include "support/files.hpp"

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);

  // Without a GPU, the device "cuda" is the emulator, here and in the commands that tests start.
  const std::string emulator = cellwarp::test::built_file("lib/libemulator_plain.so");
  if (cellwarp::survey_devices().gpus.empty() && std::filesystem::exists(emulator)) {
    setenv("CELLWARP_CUDA_MODULE", emulator.c_str(), 0);
  }
  setenv("RC_PARAMS", "seed=1", 0);
  return RUN_ALL_TESTS();
}
