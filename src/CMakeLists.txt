file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(backend/cuda|python/bindings)/")

add_library(cellwarp SHARED ${sources})
add_library(cellwarp::cellwarp ALIAS cellwarp)
set_target_properties(cellwarp PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_source_files_properties(core/version.cpp PROPERTIES
  COMPILE_DEFINITIONS CELLWARP_VERSION="${PROJECT_VERSION}")

target_compile_features(cellwarp PUBLIC cxx_std_23)
target_include_directories(cellwarp PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(cellwarp SYSTEM PRIVATE ${CELLWARP_SPECTRA})
target_compile_definitions(cellwarp PRIVATE EIGEN_DONT_PARALLELIZE)
target_link_options(cellwarp PRIVATE LINKER:--no-undefined LINKER:--as-needed
  LINKER:-Bsymbolic-functions)
target_link_libraries(cellwarp PRIVATE
  $<BUILD_INTERFACE:cellwarp_options>
  Boost::headers Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json
  OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS} ${CELLWARP_LIBCSV}
  PkgConfig::hdf5 PkgConfig::highway PkgConfig::htslib PkgConfig::libdeflate PkgConfig::lzf
  PkgConfig::blosc PkgConfig::isal PkgConfig::libzip PkgConfig::openblas PkgConfig::zstd)

if(CELLWARP_HAS_CUDA)
  add_subdirectory(backend/cuda)
endif()
