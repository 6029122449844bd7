if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "cellwarp needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is version "
    "${CMAKE_CXX_COMPILER_VERSION}. Name a newer one in CXX, and delete the build folder.")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

if(CELLWARP_CUDA)
  # nvcc 13 refuses GCC 16 as its host compiler, so the kernels' launchers take an older one.
  if(NOT DEFINED ENV{CUDAHOSTCXX})
    find_program(CMAKE_CUDA_HOST_COMPILER NAMES g++-15 g++-14 g++-13 g++-12 g++)
  endif()
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CELLWARP_CUDA AND CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "GPUs to compile for")
  # The newest standard that nvcc has. Every header that a .cu file includes must keep to it.
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
  # That compiler's folder would put its older libstdc++ first on the link line.
  list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX "/gcc/")
  find_package(CUDAToolkit 13 REQUIRED)
  set(CELLWARP_HAS_CUDA ON)
else()
  message(STATUS "Building without the CUDA module")
endif()

find_program(CELLWARP_CCACHE ccache)
if(CELLWARP_CCACHE)
  # With a base directory, checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CELLWARP_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# What every target of the project, and no user of it, is compiled with.
add_library(cellwarp_options INTERFACE)
target_include_directories(cellwarp_options INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
set(host_flags -Wall -Wextra -Wno-missing-field-initializers -fno-math-errno
  -fno-semantic-interposition -fvisibility-inlines-hidden)
if(CELLWARP_WERROR)
  list(APPEND host_flags -Werror)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # SSE4.2 is the floor; Highway adds AVX2 and AVX-512 and picks at run time.
  list(APPEND host_flags -march=x86-64-v2)
  target_compile_definitions(cellwarp_options INTERFACE HWY_DISABLE_PCLMUL_AES)
else()
  # Register tiles are arrays of vectors, which Arm's sizeless SVE types cannot form.
  target_compile_definitions(cellwarp_options INTERFACE
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()
target_compile_options(cellwarp_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>")
