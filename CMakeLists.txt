cmake_minimum_required(VERSION 4.4)
project(cellwarp VERSION 0.1.0 LANGUAGES C CXX DESCRIPTION "An engine for single-cell genomics")

option(CELLWARP_CUDA "Build the CUDA module and its emulator if nvcc is found" ON)
option(CELLWARP_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(CELLWARP_WERROR "Treat compiler warnings as errors" OFF)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
add_subdirectory(tools/cli)
add_subdirectory(src/python)

# What a user runs, without the tests.
add_custom_target(cellwarp_product)
add_dependencies(cellwarp_product cellwarp_cli)
if(CELLWARP_HAS_CUDA)
  add_dependencies(cellwarp_product cellwarp_cuda)
endif()

if(CELLWARP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
