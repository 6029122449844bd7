find_package(GTest REQUIRED)
find_library(CELLWARP_RAPIDCHECK rapidcheck REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
set_source_files_properties(support/files.cpp PROPERTIES
  COMPILE_DEFINITIONS CELLWARP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_include_directories(test_support PUBLIC .)
# Test code is slow to optimise and gains little from it.
target_compile_options(test_support PUBLIC $<$<CONFIG:Release>:-O1>)
target_link_options(test_support PUBLIC LINKER:--as-needed)
target_link_libraries(test_support PUBLIC
  cellwarp cellwarp_options GTest::gtest GTest::gmock ${CELLWARP_RAPIDCHECK}
  Boost::headers Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json
  PkgConfig::hdf5 PkgConfig::htslib)

# Each folder that holds *_test.cpp files becomes one executable, test_<folder>.
file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM test_sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE test_support)
  add_dependencies(test_${folder} cellwarp_cli)
  if(CELLWARP_HAS_CUDA)
    add_dependencies(test_${folder} emulator_plain)
  endif()
  add_test(NAME ${folder} COMMAND test_${folder})
endforeach()

add_test(NAME installed_library
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed_library.sh ${PROJECT_BINARY_DIR})

if(CELLWARP_HAS_CUDA)
  add_subdirectory(emulator)
endif()
