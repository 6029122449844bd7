# The CUDA module's own sources, compiled by the host compiler against the emulator: once plainly
# and once under each sanitizer.
find_package(Boost CONFIG REQUIRED COMPONENTS context)

set(toolkit_includes ${CUDAToolkit_INCLUDE_DIRS} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
list(GET toolkit_includes 0 toolkit_include)
list(APPEND toolkit_includes ${toolkit_include}/cccl)

add_library(emulator_headers INTERFACE)
target_include_directories(emulator_headers INTERFACE
  include ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(emulator_headers SYSTEM INTERFACE ${toolkit_includes})
target_link_libraries(emulator_headers INTERFACE cellwarp_options)

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
file(GLOB host_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cu)
set_source_files_properties(${kernel_sources} intrinsics_test.cu planted_faults.cu PROPERTIES
  LANGUAGE CXX
  COMPILE_OPTIONS
  "-include;cuda_language.hpp;-fno-strict-aliasing;-Wno-unknown-pragmas;-Wno-unused-function"
  COMPILE_DEFINITIONS "CELLWARP_EMULATED;THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP")

add_library(emulator_runtime OBJECT ${runtime_sources} ${host_sources})
target_link_libraries(emulator_runtime PUBLIC emulator_headers Boost::context fmt::fmt)

# A misaligned vector load passes on a CPU but faults on a GPU.
set(address_flags -fsanitize=address,alignment -fno-sanitize-recover=all)
set(thread_flags -fsanitize=thread)
foreach(flavour plain address thread)
  set(target emulator_${flavour})
  add_library(${target} SHARED ${kernel_sources})
  target_link_libraries(${target} PRIVATE emulator_runtime)
  target_link_libraries(${target} PUBLIC cellwarp emulator_headers)
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  if(NOT flavour STREQUAL plain)
    target_compile_options(${target} PUBLIC -O1 -g1 ${${flavour}_flags})
    target_link_options(${target} PUBLIC ${${flavour}_flags})
  endif()
endforeach()

add_executable(test_emulator intrinsics_test.cu)
target_link_libraries(test_emulator PRIVATE emulator_plain GTest::gtest_main)
add_test(NAME emulator COMMAND test_emulator)

foreach(sanitizer address thread)
  # The conformance tests as they are, linked so that they run the sanitized kernels.
  add_executable(test_backend_${sanitizer} $<TARGET_OBJECTS:test_backend>)
  target_link_libraries(test_backend_${sanitizer} PRIVATE test_support)
  target_link_options(test_backend_${sanitizer} PRIVATE ${${sanitizer}_flags})
  add_dependencies(test_backend_${sanitizer} test_backend emulator_${sanitizer})
  add_test(NAME backend_under_${sanitizer}_sanitizer
    COMMAND test_backend_${sanitizer} --gtest_filter=*/cuda*)
  set_tests_properties(backend_under_${sanitizer}_sanitizer PROPERTIES ENVIRONMENT
    "CELLWARP_CUDA_MODULE=$<TARGET_FILE:emulator_${sanitizer}>;OPENBLAS_NUM_THREADS=1;TSAN_OPTIONS=halt_on_error=1")

  add_executable(planted_faults_${sanitizer} planted_faults.cu)
  target_link_libraries(planted_faults_${sanitizer} PRIVATE emulator_${sanitizer} GTest::gtest_main)
  add_test(NAME planted_faults_under_${sanitizer}_sanitizer
    COMMAND planted_faults_${sanitizer} --gtest_filter=${sanitizer}*)
  set_tests_properties(planted_faults_under_${sanitizer}_sanitizer PROPERTIES ENVIRONMENT
    "OPENBLAS_NUM_THREADS=1;TSAN_OPTIONS=halt_on_error=1")
endforeach()
