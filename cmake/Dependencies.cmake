find_package(PkgConfig REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_path(CELLWARP_SPECTRA Spectra/SymEigsSolver.h REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

pkg_check_modules(blosc REQUIRED IMPORTED_TARGET blosc)
pkg_check_modules(hdf5 REQUIRED IMPORTED_TARGET hdf5)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(htslib REQUIRED IMPORTED_TARGET htslib)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(libdeflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(lzf REQUIRED IMPORTED_TARGET liblzf)
pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_library(CELLWARP_LIBCSV csv REQUIRED)

# Debian has three builds of OpenBLAS. The pthread one starts a spinning thread on every core as it
# loads, and the serial one is not safe to call from several threads.
find_library(CELLWARP_OPENBLAS openblas REQUIRED
  HINTS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-openmp ${openblas_LIBRARY_DIRS})
set_target_properties(PkgConfig::openblas PROPERTIES INTERFACE_LINK_LIBRARIES ${CELLWARP_OPENBLAS})
